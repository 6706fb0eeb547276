/** A service's traffic with one rank, which may be this one. Batches travel as notes, so they bypass the order of collectives. */
import { platform } from '#platform';
import { NO_BYTES } from '../../data/arrays.js';
import { MAX_UNFINISHED_BYTES, MAX_UNFINISHED_CALLS } from '../../limits.js';
import { Outbox } from '../rpc/records.js';
import type { Context } from '../../runtime/context.js';
import { driver } from '../../runtime/driver.js';
import { NoteKind, type Note } from '../../runtime/notes.js';

/** A longer batch goes in parts, each a note. */
const PART_BYTES = 256 * 1024;

export interface PeerEvents {
  batch(from: ServicePeer, batch: Uint8Array): void;
  credit(): void;
  cancelled(from: ServicePeer, id: number, isTimeout: boolean): void;
}

export class ServicePeer {
  readonly outbox = new Outbox(
    (batch) => this.send(batch),
    (flush) => driver.later(flush),
  );
  /** This rank's calls and posts that the peer has not finished. The limits on them bound the peer's memory. */
  unfinished = 0;
  unfinishedBytes = 0;
  /** How many of the peer's calls and posts this rank has finished but not yet acknowledged. */
  private finished = 0;
  private finishedBytes = 0;
  private arriving: Uint8Array | undefined;
  private arrivedBytes = 0;

  constructor(
    private readonly context: Context,
    private readonly service: number,
    readonly rank: number,
    private readonly events: PeerEvents,
  ) {
    context.peers.watch(rank);
  }

  /** A call that is the only unfinished one fits, however long it is. */
  hasRoom(bytes: number): boolean {
    const { unfinished } = this;
    return (
      unfinished === 0 || (unfinished < MAX_UNFINISHED_CALLS && this.unfinishedBytes + bytes <= MAX_UNFINISHED_BYTES)
    );
  }

  get isHalfFull(): boolean {
    return this.unfinished > MAX_UNFINISHED_CALLS / 2 || this.unfinishedBytes > MAX_UNFINISHED_BYTES / 2;
  }

  private send(batch: Uint8Array): void {
    const { context, rank } = this;
    if (context.failure !== undefined || context.left) return;
    if (rank === context.rank) return this.events.batch(this, batch);
    for (let at = 0; at < batch.length; at += PART_BYTES)
      context.notes.post(
        rank,
        NoteKind.ServiceBatch,
        this.service,
        0,
        batch.length,
        batch.subarray(at, at + PART_BYTES),
      );
    // A loop of posts never reaches the driver, so this is what moves earlier batches on and takes in credit.
    if (context.link.progress !== undefined && context.session.poll()) driver.kick();
  }

  /** A cancellation is a note of its own, so that it overtakes the calls that are waiting at the peer. */
  cancel(id: number, isTimeout: boolean): void {
    const { context, rank } = this;
    if (context.failure !== undefined || context.left) return;
    if (rank === context.rank) this.events.cancelled(this, id, isTimeout);
    else context.notes.post(rank, NoteKind.ServiceCancel, this.service, id, Number(isTimeout), NO_BYTES);
  }

  receive({ kind, b, c, body }: Note): void {
    if (kind === NoteKind.ServiceCredit) return this.credit(b, c);
    if (kind === NoteKind.ServiceCancel) return this.events.cancelled(this, b, c === 1);
    this.arriving ??= new Uint8Array(c);
    const batch = this.arriving;
    platform.copy(batch.subarray(this.arrivedBytes, this.arrivedBytes + body.length), body);
    this.arrivedBytes += body.length;
    if (this.arrivedBytes < batch.length) return;
    this.arriving = undefined;
    this.arrivedBytes = 0;
    this.events.batch(this, batch);
  }

  private credit(count: number, bytes: number): void {
    this.unfinished -= count;
    this.unfinishedBytes -= bytes;
    this.events.credit();
  }

  /** One of the peer's records has been handled to its end. */
  finish(bytes: number): void {
    this.finishedBytes += bytes;
    if (this.finished++ === 0) driver.later(this.report);
  }

  /** Answers go first, so a sender whose posts have all finished also has their errors. */
  readonly report = (): void => {
    this.outbox.flush();
    const { context, finished, finishedBytes } = this;
    this.finished = 0;
    this.finishedBytes = 0;
    if (finished === 0 || context.failure !== undefined || context.left) return;
    if (this.rank === context.rank) this.credit(finished, finishedBytes);
    else context.notes.post(this.rank, NoteKind.ServiceCredit, this.service, finished, finishedBytes, NO_BYTES);
  };
}
