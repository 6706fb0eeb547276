/** Hands a communicator's long messages to the progress thread, so that they move while the rank computes. */
import type { Done } from '../backend/link.js';
import { bytesOf, checkUnchanged } from '../data/arrays.js';
import { copyArray } from '../data/bytes.js';
import type { TypedArray } from '../data/dtypes.js';
import { Command, Fetched, type Reply } from '../transport/thread/protocol.js';
import type { TransportThread } from '../transport/thread/transport-thread.js';
import type { Context } from '../runtime/context.js';
import type { Recv } from './operations.js';
import type { Addressed, Pieces } from './pieces.js';

export class Handover {
  /** The receives that the thread has been told of, with their serials. */
  private readonly expected = new Map<Recv, number>();
  private lastSerial = 0;

  /** `pieces` moves the messages that the thread has no room for. */
  constructor(
    private readonly context: Context,
    private readonly thread: TransportThread,
    private readonly pieces: Pieces,
  ) {}

  offer(envelope: Addressed, offer: number, data: TypedArray, done: Done): void {
    const { thread, context } = this;
    const { staging } = thread;
    const isPlain = !staging.reaches(data);
    if (isPlain && !staging.hasRoom(data.byteLength)) return this.pieces.offer(envelope, offer, data, done);
    const staged = isPlain ? staging.copyOf(bytesOf(data)) : undefined;
    const reply = thread.expect(context.id, () => done(), staged);
    const { to, tag, typeId, count } = envelope;
    thread.open(Command.Offer, context.id).add(to).add(tag).add(typeId).add(count).add(reply).add(offer);
    thread.attach(staged ?? data);
    thread.submit();
  }

  fetch(from: number, offer: number, into: TypedArray, bytes: number, done: Done): void {
    const { thread, context } = this;
    const { length } = into;
    const replied = ({ a, b: address }: Reply): void => {
      const how: Fetched = a;
      if (how === Fetched.InPlace) return done();
      try {
        checkUnchanged(into, length);
        if (how === Fetched.Declined) return this.pieces.fetch(from, offer, into, bytes, done);
        copyArray(into, new Uint8Array(thread.staging.heap, address, bytes));
      } catch (thrown) {
        return context.failFrom(`a message from rank ${from}`, thrown);
      }
      thread.open(Command.Release, context.id).add(from).add(offer);
      thread.submit();
      done();
    };
    const reply = thread.expect(context.id, replied);
    thread.open(Command.Fetch, context.id).add(reply).add(from).add(offer).add(bytes);
    thread.attach(thread.staging.reaches(into) ? into : undefined);
    thread.submit();
  }

  /**
   * Tells the progress thread of a posted receive. The rank alone matches messages, so this only lets the thread fetch
   * one that is likely to match while the rank is busy.
   */
  expect(recv: Recv): void {
    const { thread } = this;
    this.expected.set(recv, ++this.lastSerial);
    const command = thread.open(Command.Expect, this.context.id).add(this.lastSerial);
    command
      .add(recv.from)
      .add(recv.tag)
      .add(recv.typeId)
      .add(recv.capacity ?? Infinity);
    thread.submit();
  }

  unexpect(recv: Recv): void {
    const serial = this.expected.get(recv);
    if (serial === undefined) return;
    this.expected.delete(recv);
    this.thread.open(Command.Unexpect, this.context.id).add(serial);
    this.thread.submit();
  }

  stop(): void {
    this.expected.clear();
  }
}
