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

export class ServicePeer {
  readonly outbox = new Outbox(
    (batch) => this.send(batch),
    (flush) => driver.later(flush),
  );
  /** This rank's calls and posts that the peer has not finished. The limits on them bound the peer's memory. */
  unfinished = 0;
  unfinishedBytes = 0;
  /** The peer's that this rank has finished, and has yet to report. */
  private finished = 0;
  private finishedBytes = 0;
  private arriving: Uint8Array | undefined;
  private arrivedBytes = 0;

  constructor(
    private readonly context: Context,
    private readonly service: number,
    readonly rank: number,
    private readonly events: { batch(from: ServicePeer, batch: Uint8Array): void; credit(): void },
  ) {
    context.peers.watch(rank);
  }

  /** One call fits however long it is. */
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

  receive({ kind, b: count, c: bytes, body }: Note): void {
    if (kind === NoteKind.ServiceCredit) return this.credit(count, bytes);
    const batch = (this.arriving ??= new Uint8Array(bytes));
    platform.copy(batch.subarray(this.arrivedBytes, (this.arrivedBytes += body.length)), body);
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
    this.finished = this.finishedBytes = 0;
    if (finished === 0 || context.failure !== undefined || context.left) return;
    if (this.rank === context.rank) this.credit(finished, finishedBytes);
    else context.notes.post(this.rank, NoteKind.ServiceCredit, this.service, finished, finishedBytes, NO_BYTES);
  };
}
