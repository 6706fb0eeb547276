/** Notes and matched transfers with one peer, over a byte stream each way: rings in the heap, or TCP. */
import { copyBytes, type Departure, type Done, type LinkEvents } from '@tutti/core/backend';
import { lengthOf } from '@tutti/core/internal';
import { EarlyTransfer } from './early-transfer.js';
import { FrameType, HEADER_BYTES, MAX_EAGER_BYTES, type Header } from './frames.js';
import type { Lender } from './lender.js';
import { Queues } from './queues.js';
import { FrameReader, type FrameHandler } from './reader.js';
import { checkIntact, FrameWriter, type Transfer } from './writer.js';

/**
 * The most bytes that a peer may send ahead of their receives, on one communicator. Core's schedules stay far below it.
 */
const MAX_EARLY_BYTES = 256 * 1024 * 1024;
/** The destination of a body that nobody wants. The reader drops what does not fit. */
const NOWHERE = new Uint8Array(0);

/** A long eager transfer may overtake one that waits for its receive, so it has a key above those of core. */
const keyed = (transfer: Transfer, eager: boolean): Transfer =>
  eager && transfer.length > MAX_EAGER_BYTES ? { ...transfer, key: transfer.key + 2 ** 30 } : transfer;

/** Notes and matched transfers with one peer. */
export class Wire implements FrameHandler {
  readonly reader = new FrameReader(this);
  readonly writer: FrameWriter;
  gone = false;
  /** Whether the stream is sure not to be writing the reader's destination just now. UCX may read into it in the background. */
  isBetweenReads = (): boolean => false;
  private readonly eagerRecvs = new Queues<Transfer>();
  private readonly earlyBodies = new Queues<Uint8Array>();
  private readonly recvs = new Queues<Transfer>();
  private readonly earlyTransfers = new Queues<EarlyTransfer>();
  private readonly sends = new Queues<Transfer>();
  private readonly lent = new Queues<Transfer>();
  private lender: Lender | undefined;
  private readonly readies = new Queues<true>();
  private readonly earlyBytes = new Map<number, number>();

  /** `rank` and `peer` are world ranks. */
  constructor(
    private readonly rank: number,
    private readonly peer: number,
    private readonly events: LinkEvents,
  ) {
    this.writer = new FrameWriter(rank);
  }

  /** Lends long transfers to the peer from now on, as it shares the lender's heap. */
  shareHeap(lender: Lender): void {
    this.lender = lender;
    this.writer.lend = (transfer): Uint8Array | undefined => {
      const loan = transfer.length > MAX_EAGER_BYTES ? lender.lend(transfer.local, transfer.bytes) : undefined;
      if (loan !== undefined) this.lent.push(transfer.local, transfer.key, transfer);
      return loan;
    };
  }

  post(context: number, head: Uint8Array, body: Uint8Array, done: Done | undefined): void {
    if (this.gone) return done?.();
    this.writer.frame(FrameType.Note, context, 0, head, body);
    if (done !== undefined) this.writer.afterWrite(undefined, done);
    this.writer.flush();
  }

  send(given: Transfer, eager: boolean): void {
    const transfer = keyed(given, eager);
    const { local, remote, key, bytes, done } = transfer;
    if (eager && bytes.length <= MAX_EAGER_BYTES) {
      this.writer.frame(FrameType.Eager, remote, key, undefined, bytes);
      this.writer.afterWrite(local, done);
    } else if (eager || this.readies.shift(local, key)) {
      this.writer.start(transfer);
    } else {
      this.sends.push(local, key, transfer);
    }
    this.writer.flush();
  }

  recv(given: Transfer, eager: boolean): void {
    const transfer = keyed(given, eager);
    const { local, remote, key, length } = transfer;
    if (!eager || length > MAX_EAGER_BYTES) {
      this.recvs.push(local, key, transfer);
      if (eager) return this.guarded(() => (this.takeOver(transfer) ? undefined : this.matchEarly(local, key)));
      this.writer.frame(FrameType.Ready, remote, key);
      return this.writer.flush();
    }
    const body = this.earlyBodies.shift(local, key);
    if (body === undefined) return this.eagerRecvs.push(local, key, transfer);
    this.hold(local, body.length, -1);
    if (body.length === length) this.fill(transfer, body);
    else this.corrupt(new Error(`${body.length} bytes where ${length} were expected`));
  }

  cancel(local: number): void {
    for (const queues of [this.eagerRecvs, this.recvs, this.sends, this.lent, this.readies]) queues.drop(local);
    this.earlyBodies.drop(local);
    this.earlyBytes.delete(local);
    for (const early of this.earlyTransfers.drop(local)) early.release();
    this.writer.cancel(local);
    if (this.reader.arriving?.context === local) this.reader.abandon();
  }

  sendBye(): void {
    this.writer.frame(FrameType.Bye, 0, 0);
    this.writer.flush();
  }

  destinationOf({ type, context, key, length }: Header): Uint8Array | undefined {
    if (type !== FrameType.Part) return undefined;
    const recv = this.recvs.peek(context, key);
    if (recv === undefined || this.earlyTransfers.peek(context, key) !== undefined)
      return this.earlyDestination(context, key, length);
    if (recv.offset + length > recv.length) throw new Error(`more than the ${recv.length} bytes that were expected`);
    recv.offset += length;
    return lengthOf(recv.bytes) === recv.length ? recv.bytes.subarray(recv.offset - length, recv.offset) : NOWHERE;
  }

  /** Once a transfer has begun to arrive ahead of its receive, the rest of it, and any after it, are held too. */
  private earlyDestination(context: number, key: number, length: number): Uint8Array {
    if (!this.events.expects(context)) return NOWHERE;
    let early = this.earlyTransfers.last(context, key);
    if (early === undefined || early.isCommitted) {
      early = new EarlyTransfer();
      this.earlyTransfers.push(context, key, early);
    }
    this.hold(context, length, 1);
    return early.add(length);
  }

  /**
   * If the first part of a receive's transfer is arriving just now, redirects it into the receive, so that the rest
   * needs no second copy. Returns whether it did.
   */
  private takeOver(recv: Transfer): boolean {
    const { local, key, bytes } = recv;
    const [early, arriving] = [this.earlyTransfers.peek(local, key), this.reader.arriving];
    const isFirstPart =
      early?.isCommitted === false && early.parts.length === 1 && early.length <= recv.length && this.isBetweenReads();
    if (!isFirstPart || arriving?.context !== local || arriving.key !== key || this.recvs.peek(local, key) !== recv)
      return false;
    recv.offset = early.length;
    this.reader.redirect(bytes.subarray(0, early.length));
    this.release(local, this.earlyTransfers.shift(local, key)!);
    return true;
  }

  private matchEarly(context: number, key: number): void {
    while (this.earlyTransfers.peek(context, key)?.isCommitted && this.recvs.peek(context, key) !== undefined) {
      const [early, recv] = [this.earlyTransfers.shift(context, key)!, this.recvs.shift(context, key)!];
      if (early.length !== recv.length) throw new Error(`${early.length} bytes where ${recv.length} were expected`);
      const error = checkIntact(recv, this.rank);
      if (error === undefined) early.copyTo(recv.bytes);
      this.release(context, early);
      if (early.loan !== undefined) {
        // The loan is void because the sender has failed. The note that says so is on its way.
        if (!early.loan.isValid()) return;
        this.writer.frame(FrameType.Taken, recv.remote, key);
        this.writer.flush();
      }
      recv.done(error);
    }
  }

  private release(context: number, early: EarlyTransfer): void {
    for (const { length } of early.parts) this.hold(context, length, -1);
    early.release();
  }

  private guarded(act: () => void): void {
    try {
      act();
    } catch (thrown) {
      this.corrupt(thrown);
    }
  }

  finish({ type, context, key }: Header, body: Uint8Array | undefined): void {
    if (type === FrameType.Note) this.events.note(this.peer, context, body!);
    else if (type === FrameType.Eager) this.takeEager(context, key, body!);
    else if (type === FrameType.Ready) this.takeReady(context, key);
    else if (type === FrameType.Commit) this.takeCommit(context, key);
    else if (type === FrameType.Loan) this.takeLoan(context, key, body!);
    else if (type === FrameType.Taken) this.lent.shift(context, key)?.done();
    else if (type === FrameType.Bye) this.lose({ how: 'left', why: 'left' });
  }

  private takeEager(context: number, key: number, body: Uint8Array): void {
    const recv = this.eagerRecvs.shift(context, key);
    if (recv !== undefined) {
      if (body.length !== recv.length) throw new Error(`${body.length} bytes where ${recv.length} were expected`);
      this.fill(recv, body);
    } else if (this.events.expects(context)) {
      this.hold(context, body.length, 1);
      this.earlyBodies.push(context, key, new Uint8Array(body));
    }
  }

  private takeLoan(context: number, key: number, body: Uint8Array): void {
    if (this.lender === undefined) throw new Error('a loan, though it shares no heap with this rank');
    if (!this.events.expects(context)) return;
    this.earlyTransfers.push(context, key, EarlyTransfer.lent(this.lender.borrow(body)));
    this.matchEarly(context, key);
  }

  private takeReady(context: number, key: number): void {
    const send = this.sends.shift(context, key);
    if (send !== undefined) {
      this.writer.start(send);
      this.writer.flush();
    } else if (this.events.expects(context)) {
      this.readies.push(context, key, true);
    }
  }

  private takeCommit(context: number, key: number): void {
    const early = this.earlyTransfers.last(context, key);
    if (early !== undefined) {
      early.isCommitted = true;
      return this.matchEarly(context, key);
    }
    const recv = this.recvs.shift(context, key);
    if (recv === undefined) return;
    if (recv.offset < recv.length) throw new Error(`${recv.offset} bytes where ${recv.length} were expected`);
    recv.done(checkIntact(recv, this.rank));
  }

  private fill(recv: Transfer, body: Uint8Array): void {
    const error = checkIntact(recv, this.rank);
    if (error === undefined) copyBytes(recv.bytes, body);
    recv.done(error);
  }

  private hold(context: number, length: number, sign: 1 | -1): void {
    const held = (this.earlyBytes.get(context) ?? 0) + sign * (HEADER_BYTES + length);
    this.earlyBytes.set(context, held);
    if (held > MAX_EARLY_BYTES) throw new Error(`more than ${MAX_EARLY_BYTES} bytes ahead of their receives`);
  }

  corrupt(thrown: unknown): void {
    this.lose({ how: 'silent', why: `broke the protocol, sending ${(thrown as Error).message}` });
  }

  lose(departure: Departure): void {
    if (this.gone) return;
    this.gone = true;
    this.reader.stop();
    const unsent = this.writer.stop();
    this.events.gone(this.peer, departure);
    // A rank that has gone needs no note, and a round that waited for one to leave can end.
    for (const done of unsent) done();
  }
}
