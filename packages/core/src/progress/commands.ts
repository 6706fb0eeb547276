/** Carries out a rank's commands on its progress thread, and routes what the transport delivers. */
import type { Departure, Done, LinkEvents, Route } from '../backend/link.js';
import type { CarryingMemory, Transport } from '../backend/parts.js';
import { NO_BYTES } from '../data/arrays.js';
import { toRecord } from '../errors.js';
import { Command, COMMANDS_AT, Event, NO_BUFFER, Word } from '../transport/thread/protocol.js';
import { RecordReader } from '../transport/thread/records.js';
import { Staging } from '../transport/thread/staging.js';
import { NoteKind, readNote, type Note } from '../runtime/notes.js';
import { Adopted, type ThreadResources, type PlanRecord } from './adopted.js';
import type { Outbox } from './outbox.js';

/** One pass takes at most this many commands, so that a flood of them does not keep the transport waiting. */
const COMMANDS_A_PASS = 256;

/**
 * Thrown while a command's arguments are read, before the command has done anything. The command is run again later.
 */
const BUFFER_IS_LATE = new Error('a buffer has yet to come by the port');

/** What the commands need of the thread that runs them. */
export interface CommandHost {
  /** The buffer that the rank has sent by the port, once it has come. */
  bufferOf(serial: number): Uint8Array | undefined;
  /** Resolves once what has been sent so far has had its chance to leave. */
  flushed(): Promise<void>;
  close(drainMs: number): void;
  startRelay(world: string): void;
  /** Takes a note of `tutti status`. */
  relay(from: number, note: Note): void;
}

export class Commands implements LinkEvents {
  private readonly queue: RecordReader;
  private readonly staging: Staging;
  private readonly adopted = new Map<number, Adopted>();
  /**
   * Every communicator may get data, even before the rank has opened it, until it is cancelled. Communicators' numbers
   * only rise, so it is enough to keep the highest that has been cancelled, and the lower ones that have not.
   */
  private highestCancelled = -1;
  private readonly uncancelled = new Set<number>();
  private transport!: Transport;
  private resources!: ThreadResources;

  constructor(
    private readonly rank: number,
    shared: SharedArrayBuffer,
    private readonly words: Int32Array,
    private readonly memory: CarryingMemory,
    private readonly outbox: Outbox,
    private readonly host: CommandHost,
  ) {
    this.queue = new RecordReader(shared, COMMANDS_AT);
    this.staging = new Staging(memory, words);
  }

  start(transport: Transport): void {
    const { memory, staging, outbox, words } = this;
    this.transport = transport;
    this.resources = { streams: transport, memory, staging, outbox, words };
  }

  note(from: number, context: number, bytes: Uint8Array): void {
    const note = readNote(bytes);
    if (note.kind === NoteKind.Status) this.host.relay(from, note);
    else if (this.adopted.get(context)?.receive(from, note) !== true) this.outbox.note(from, context, bytes);
  }

  expects(context: number): boolean {
    return context > this.highestCancelled || this.uncancelled.has(context);
  }

  gone(rank: number, departure: Departure): void {
    this.outbox.report(Event.Gone, rank, departure);
  }

  get isEmpty(): boolean {
    return this.queue.isEmpty;
  }

  /** Runs the commands that are in the queue. Returns whether any command ran. */
  run(): boolean {
    const { queue } = this;
    let count = 0;
    for (; count < COMMANDS_A_PASS && queue.open(); count++) {
      try {
        this.runOne(queue.kind, queue.integer());
      } catch (thrown) {
        if (thrown === BUFFER_IS_LATE) break;
        throw thrown;
      }
      queue.release();
    }
    return count > 0;
  }

  private runOne(command: Command, context: number): void {
    const { queue, transport } = this;
    switch (command) {
      case Command.Post: {
        const done = this.replying(queue.integer());
        return transport.post(queue.integer(), queue.integer(), NO_BYTES, queue.payload(), done);
      }
      case Command.Send:
      case Command.Recv: {
        const done = this.replying(queue.integer())!;
        const route = { rank: 0, members: [this.rank, queue.integer()], contexts: [context, queue.integer()] };
        const direction = command === Command.Send ? 'send' : 'recv';
        return transport[direction](route, 1, queue.integer(), queue.integer() === 1, this.buffer()!, done);
      }
      case Command.Cancel:
        while (this.highestCancelled < context) this.uncancelled.add(++this.highestCancelled);
        this.uncancelled.delete(context);
        transport.cancel(queue.value<Route>()!);
        this.adopted.get(context)?.close();
        this.adopted.delete(context);
        return;
      case Command.Watch:
        return transport.watch?.(queue.integer());
      case Command.Check:
        return transport.check?.();
      case Command.Settle:
        return this.settle(queue.integer());
      case Command.Flush: {
        const serial = queue.integer();
        void this.host.flushed().then(() => this.settle(serial));
        return;
      }
      case Command.Close:
        return this.host.close(queue.number());
      case Command.Relay:
        return this.host.startRelay(queue.value<string>()!);
      case Command.Adopt: {
        const { route, starts } = queue.value<{ route: Route; starts?: number[] }>()!;
        this.adopted.set(context, new Adopted(route, starts, this.resources));
        return;
      }
      default: {
        const own = this.adopted.get(context);
        if (own !== undefined) this.runAdopted(command, own);
      }
    }
  }

  private runAdopted(command: Command, own: Adopted): void {
    const { queue } = this;
    const { messages } = own;
    switch (command) {
      case Command.Call:
        return own.call(
          queue.integer(),
          queue.integer(),
          queue.number(),
          queue.integer() === 1,
          this.buffer(),
          this.buffer(),
        );
      case Command.Deliver:
        own.receive(queue.integer(), readNote(queue.payload()));
        return;
      case Command.Plan:
        return own.learn(queue.value<PlanRecord>()!);
      case Command.Arrivals:
        return own.arrivals(this.buffer()!);
      case Command.Offer: {
        const envelope = { to: queue.integer(), tag: queue.integer(), typeId: queue.integer(), count: queue.number() };
        return messages.send(envelope, queue.integer(), queue.number(), this.buffer()!);
      }
      case Command.Fetch:
        return messages.fetch(queue.integer(), queue.integer(), queue.number(), queue.number(), this.buffer());
      case Command.Release:
        return messages.release(queue.integer(), queue.number());
      case Command.Expect: {
        const [serial, from, tag, typeId] = [queue.number(), queue.integer(), queue.integer(), queue.integer()];
        return messages.expect(serial, { from, tag, typeId, capacity: queue.number(), position: 0 });
      }
      case Command.Unexpect:
        return messages.unexpect(queue.number());
      default:
        return own.expose(queue.integer(), queue.integer(), this.buffer());
    }
  }

  private buffer(): Uint8Array | undefined {
    const [address, length] = [this.queue.number(), this.queue.number()];
    if (address === NO_BUFFER) return undefined;
    if (address >= 0) return new Uint8Array(this.staging.heap, address, length);
    const sent = this.host.bufferOf(NO_BUFFER - address);
    if (sent === undefined) throw BUFFER_IS_LATE;
    return sent;
  }

  private replying(id: number): Done | undefined {
    return id === 0 ? undefined : (error): void => this.outbox.reply(id, 0, 0, 0, error && toRecord(error));
  }

  private settle(serial: number): void {
    Atomics.store(this.words, Word.Settled, serial);
    Atomics.notify(this.words, Word.Settled);
  }
}
