/**
 * Messages on a shared heap. A short one is a cell in its pair's ring. A long one in the heap lends its address, and the
 * receiver copies it once. A long plain one streams through the ring when its receive has accepted it.
 *
 * A send or a receive that can finish within its call does so with no operation. The rest are the mailbox's.
 */
import { platform } from '#platform';
import { Cell, Status, type Loan, type Rings } from '../backend/internal.js';
import type { Done } from '../backend/link.js';
import { SHORT_BYTES } from '../runtime/calls/plan.js';
import { bytesOf, checkUnchanged, viewAs } from '../data/arrays.js';
import type { ElementType, TypedArray } from '../data/dtypes.js';
import type { Context } from '../runtime/context.js';
import { waitInCall } from '../runtime/waiting.js';
import type { MessagePath } from './path.js';
import type { Mailbox } from './mailbox.js';
import { ANY } from './match-queue.js';
import { byteLengthOf, Envelope, OBJECT, type Received, type Recv, type Send } from './operations.js';
import { ListedReceives } from './ring-background.js';
import { RingWriter, type Outgoing } from './ring-writer.js';

/** The most cells that a ring can hold, which bounds the loops that empty one. */
const RING_CELLS = 2048;
/** The most cells that one poll handles, so that a fast sender cannot keep this thread. */
const CELLS_AT_ONCE = 64;
/**
 * In an exchange, a message of up to this many bytes is lent as a copy even if it is in the heap. Lending the array itself
 * leaves its lines in the receiver's cache, from which the program's next writes must win them back one by one. Between
 * cores that share no cache that nearly doubles the time, while between cores that do, the copy adds a tenth to a fifth.
 */
const COPIED_BYTES = 256 * 1024;
const NO_OFFER = 0;
const EMPTY = Cell.Empty;

/** The arguments of a receive that has no operation. */
interface Wanted {
  readonly from: number;
  readonly tag: number;
  readonly typeId: number;
  readonly out: TypedArray;
  readonly waits: boolean;
}

/** A message whose bytes are on their way. */
class Inflow {
  offset = 0;
  /** The progress thread knows of it, and may copy it too. */
  isListed = false;
  hasReceipt = false;
  readonly length: number;
  readonly bytes: number;

  constructor(
    readonly envelope: Envelope,
    readonly into: TypedArray,
    readonly done: Done,
  ) {
    this.length = into.length;
    this.bytes = byteLengthOf(envelope.typeId, envelope.count);
  }
}

export class RingPath implements MessagePath {
  readonly writer: RingWriter;
  readonly background: ListedReceives | undefined;
  /** The number of the last offer that this rank made. */
  lastOffer = NO_OFFER;
  /** A send that follows a receive is likely half of an exchange, and so worth a short wait for the peer. */
  followsReceive = false;
  /**
   * How many receives have been posted since the last poll, less the sends since. While it is above 0, the program is
   * starting the messages of one step. The rings are left alone until its last send, because each look at a ring that its
   * sender is filling moves a cache line there and back.
   */
  postedAhead = 0;
  /** The offer that `awaitLoan` is waiting for, until the receiver has taken it. */
  private awaitedOffer = NO_OFFER;
  private loanedCopy: { readonly offer: number; readonly block: Uint8Array } | undefined = undefined;
  private readonly offers = new Map<number, Send>();
  /** For each sender, the streamed messages whose parts come next, in their order. */
  private readonly streams: (Inflow[] | undefined)[] = [];
  private readonly copies: Inflow[] = [];
  private stopped = false;

  constructor(
    private readonly context: Context,
    private readonly mailbox: Mailbox,
    readonly rings: Rings,
  ) {
    this.writer = new RingWriter(context);
    this.background = rings.posted && new ListedReceives(mailbox, rings, rings.posted);
  }

  /** Sends a whole message at once, or returns false. */
  sendNow(to: number, tag: number, typeId: number, data: TypedArray): boolean {
    return this.writer.isClear(to) && this.rings.send(to, tag, typeId, data, NO_OFFER) !== EMPTY;
  }

  /** Puts a message or its envelope in the ring. Returns the kind of cell, which is `Empty` if the ring is full. */
  private push(to: number, tag: number, typeId: number, data: TypedArray): Cell {
    const offer = (this.lastOffer % 2 ** 29) + 1;
    const sent = this.rings.send(to, tag, typeId, data, offer);
    if (sent === Cell.Offer || sent === Cell.Loan) this.lastOffer = offer;
    return sent;
  }

  /**
   * As `push`, for a call that will wait for the message to be taken. A plain array is lent too, as a copy in the heap:
   * that makes as many copies as a stream does, in far fewer steps. There is one such copy at a time.
   */
  lend(to: number, tag: number, type: ElementType | undefined, data: TypedArray): Cell {
    const typeId = type?.id ?? OBJECT;
    const isLentAsItIs =
      this.loanedCopy !== undefined || (data.byteLength > COPIED_BYTES && this.rings.isLendable(data));
    if (isLentAsItIs) return this.push(to, tag, typeId, data);
    const { memory } = this.context.link;
    const block = memory.borrow(data.byteLength);
    platform.copy(block, bytesOf(data));
    const sent = this.push(to, tag, typeId, type === undefined ? block : viewAs(type, block));
    if (sent === Cell.Loan) this.loanedCopy = { offer: this.lastOffer, block };
    else memory.giveBack(block);
    return sent;
  }

  private dropLoanedCopy(): void {
    if (this.loanedCopy !== undefined) this.context.link.memory.giveBack(this.loanedCopy.block);
    this.loanedCopy = undefined;
  }

  /**
   * Receives without an operation, or returns undefined. With `waits` it spins briefly, and takes a lent message too.
   * Without, it takes only a short message that is already there: if this rank is about to send as well, leaving a long
   * one for later lets both ranks copy at the same time.
   */
  receiveNow(from: number, tag: number, typeId: number, out: TypedArray, waits: boolean): Received | undefined {
    const { context, rings, mailbox } = this;
    if (this.stopped) return undefined;
    // A receive that is posted ahead of its message mostly finds the ring empty, which is the quickest thing to check.
    if ((!waits && rings.peek(from, 1) === EMPTY) || !mailbox.isNext(from, tag)) return undefined;
    try {
      let count = rings.receive(from, tag, typeId, out, waits, waits ? context.spinCount : 1);
      if (count < 0 && (waits || (count !== ~EMPTY && count !== ~Cell.Loan)))
        count = this.receiveSlowly({ from, tag, typeId, out, waits }, ~count);
      if (count < 0) return undefined;
      mailbox.balance--;
      return { from: from < 0 ? rings.from : from, tag: tag < 0 ? rings.tag : tag, count };
    } catch (thrown) {
      context.failFrom('a message', thrown);
      return undefined;
    }
  }

  /** Goes on with a receive that has found the cell `first`, and not its message. Returns the count, or a negative number. */
  private receiveSlowly({ from, tag, typeId, out, waits }: Wanted, first: Cell): number {
    const { context, rings, mailbox } = this;
    const { held } = mailbox;
    let count = ~first;
    let cells = 0;
    const judge = (): Status => {
      if (count >= 0) return Status.Done;
      const kind: Cell = ~count;
      // A message that waits for another receive may come from a rank that waits for this one's next call.
      const mayWait = waits && mailbox.held === held;
      if (kind === EMPTY) return mayWait && !this.isOtherSending(from) ? Status.Waiting : Status.Done;
      if (kind === Cell.Loan && !mayWait) return Status.Done;
      cells += this.handle(kind);
      return cells < RING_CELLS ? Status.Working : Status.Done;
    };
    waitInCall(context, undefined, judge(), (spinCount) => {
      if (this.stopped || !mailbox.isNext(from, tag)) return Status.Done;
      const mayWait = waits && mailbox.held === held;
      count = rings.receive(from, tag, typeId, out, mayWait, mayWait ? spinCount : 1);
      return judge();
    });
    return count;
  }

  /**
   * Whether a send may lend its data and wait within its call. Only one send can do so at a time, so one that a
   * callback makes during that wait may not.
   */
  mayOffer(to: number, bytes: number): boolean {
    return bytes <= SHORT_BYTES && this.awaitedOffer === NO_OFFER && this.writer.isClear(to) && this.rings.isOpen(to);
  }

  /**
   * Runs `meanwhile`, and if that returns true waits a moment for the last loan to be taken. Returns whether it was.
   */
  awaitLoan(from: number, meanwhile?: () => boolean): boolean {
    const { context, mailbox } = this;
    const offer = this.lastOffer;
    this.awaitedOffer = offer;
    const mayWait = meanwhile?.() !== false;
    const { held } = mailbox;
    const isOver = (): boolean => this.awaitedOffer !== offer || mailbox.held > held || this.stopped;
    try {
      waitInCall(context, undefined, mayWait && !isOver() ? Status.Working : Status.Done, (spinCount) => {
        const kind = this.rings.peek(from, spinCount);
        if (kind !== EMPTY) this.handle(kind);
        if (isOver()) return Status.Done;
        if (kind !== EMPTY && kind !== Cell.Part) return Status.Working;
        return this.isOtherSending(from) ? Status.Done : Status.Waiting;
      });
    } catch (thrown) {
      context.failFrom('a message', thrown);
    }
    const isTaken = this.awaitedOffer !== offer;
    this.awaitedOffer = NO_OFFER;
    return isTaken;
  }

  /**
   * Whether a rank other than `from` has sent a cell. That ends a wait, as that rank may be waiting for this one in the
   * same way.
   */
  private isOtherSending(from: number): boolean {
    return from !== ANY && this.hasCell() && this.rings.from !== from;
  }

  send(send: Send): void {
    const { to, tag, typeId, data, count } = send;
    if (send.sent === Cell.Offer || send.sent === Cell.Loan) {
      this.offers.set(send.offer, send);
      return;
    }
    const parts = this.partsOf(send);
    this.writer.add(to, {
      isAwaited: false,
      push: () => {
        checkUnchanged(data, count);
        if (send.sent === Cell.Empty) send.sent = this.push(to, tag, typeId, data);
        if (send.sent === Cell.Empty) return 'full';
        return send.sent === Cell.Opening ? parts.push() : 'done';
      },
      sent: () => {
        if (send.sent === Cell.Offer || send.sent === Cell.Loan) this.offers.set(this.lastOffer, send);
        else this.mailbox.sent(send);
      },
    });
  }

  private partsOf(send: Send): Outgoing {
    const { to, data, count } = send;
    let offset = 0;
    return {
      isAwaited: true,
      push: () => {
        checkUnchanged(data, count);
        const start = offset;
        for (let sent = 1; sent > 0 && offset < data.byteLength && offset < start + SHORT_BYTES; offset += sent)
          sent = this.rings.sendPart(to, data, offset);
        if (offset === data.byteLength) return 'done';
        return offset > start ? 'working' : 'full';
      },
      sent: () => this.mailbox.sent(send),
    };
  }

  private reply({ from, offer }: Envelope, kind: Cell.Accept | Cell.Taken, sent: () => void): void {
    this.writer.add(from, {
      isAwaited: true,
      push: () => (this.rings.reply(from, kind, offer) ? 'done' : 'full'),
      sent,
    });
  }

  fetch(envelope: Envelope, into: TypedArray, done: Done, begun?: Loan): void {
    const inflow = new Inflow(envelope, into, done);
    if (begun?.hasReceipt === true) return done();
    if (inflow.bytes === 0) return this.reply(envelope, Cell.Taken, done);
    if (envelope.lent === 0)
      return this.reply(envelope, Cell.Accept, () => this.streamsFrom(envelope.from).push(inflow));
    inflow.offset = begun?.copied ?? 0;
    this.copies.push(inflow);
    if (this.copies.length === 1 && inflow.bytes - inflow.offset <= SHORT_BYTES) {
      this.copyOn();
      return;
    }
    const { rings } = this;
    if (rings.posted === undefined || !rings.isLendable(into)) return;
    const { from, offer, lent } = envelope;
    const loan = { from, offer, lent, bytes: inflow.bytes, copied: inflow.offset, hasReceipt: false };
    rings.posted.addLoan(inflow, loan, into);
    inflow.isListed = true;
  }

  /**
   * Takes back a receive that is to be cancelled, and returns false if it turns out to have its message. What the
   * progress thread has matched must be matched here first, since the cancelling would change who gets which message.
   */
  withdraw(recv: Recv): boolean {
    const { background } = this;
    if (background === undefined || background.posted.size === 0) return true;
    background.posted.lock();
    if (background.hasBegun(recv.from)) this.catchUp(recv.from);
    const isUnmatched = recv.matched === undefined && !recv.settled;
    if (isUnmatched) background.unexpect(recv);
    background.posted.unlock();
    return isUnmatched;
  }

  private streamsFrom(from: number): Inflow[] {
    this.streams[from] ??= [];
    return this.streams[from];
  }

  /** Copies one piece of the oldest lent message. Returns whether it did. */
  private copyOn(): boolean {
    if (this.copies.length === 0) return false;
    const inflow = this.copies[0];
    checkUnchanged(inflow.into, inflow.length);
    const isIntact = inflow.isListed ? this.copyListedPiece(inflow) : this.copyPiece(inflow);
    if (!isIntact) {
      // The sender has failed, and a note that says so is on its way.
      this.copies.shift();
      return false;
    }
    if (inflow.offset < inflow.bytes) return true;
    this.copies.shift();
    if (inflow.hasReceipt) inflow.done();
    else this.reply(inflow.envelope, Cell.Taken, inflow.done);
    return true;
  }

  /** Returns false if the sender may have changed the bytes. */
  private copyPiece(inflow: Inflow): boolean {
    const { envelope, into, offset } = inflow;
    const bytes = Math.min(SHORT_BYTES, inflow.bytes - offset);
    if (bytes > 0 && !this.rings.copyLent(envelope.lent, into, offset, bytes)) return false;
    inflow.offset += bytes;
    return true;
  }

  /** Copies a piece of a message that the progress thread may also be copying, from where that thread left off. */
  private copyListedPiece(inflow: Inflow): boolean {
    const posted = this.rings.posted!;
    posted.lock();
    const loan = posted.loanOf(inflow)!;
    inflow.offset = loan.copied;
    inflow.hasReceipt = loan.hasReceipt;
    const isRight = this.copyPiece(inflow);
    if (isRight && inflow.offset < inflow.bytes) posted.setCopied(inflow, inflow.offset);
    else posted.remove(inflow);
    posted.unlock();
    return isRight;
  }

  repay(from: number, bytes: number): void {
    this.rings.repay(from, bytes);
  }

  hasCell(): boolean {
    return !this.stopped && this.rings.peek(ANY, 1) !== Cell.Empty;
  }

  /** Returns whether anything moved. While nothing is pending, cells stay in their rings, where they cost least. */
  poll(spinCount = 1): boolean {
    let moved = false;
    this.postedAhead = 0;
    try {
      moved = this.writer.flush();
      moved = this.copyOn() || moved;
      moved = this.takeReceipts() || moved;
      for (let cells = 0; cells < CELLS_AT_ONCE && !this.stopped && this.mailbox.hasPending; moved = true) {
        const kind = this.rings.peek(ANY, moved ? 1 : spinCount);
        if (kind === Cell.Empty) break;
        cells += this.handle(kind);
      }
    } catch (thrown) {
      this.context.failFrom('a message', thrown);
    }
    return moved;
  }

  /** Takes in all that a rank has sent so far. */
  catchUp(from: number): void {
    try {
      this.takeReceipts();
      for (let cells = 0; cells < RING_CELLS && !this.stopped; cells++) {
        const kind = this.rings.peek(from, 1);
        if (kind === Cell.Empty) return;
        this.handle(kind);
      }
    } catch (thrown) {
      this.context.failFrom(`a message from rank ${from}`, thrown);
    }
  }

  /**
   * Handles the cell that `peek` found, and returns 1 for the caller's count. Each case removes the cell before it
   * calls anything that could re-enter this method.
   */
  private handle(kind: Cell): number {
    const { posted } = this.rings;
    if (posted === undefined || posted.size === 0) return this.take(kind);
    // The progress thread must not see a receive still posted whose message has left the ring.
    posted.lock();
    try {
      return this.take(kind);
    } finally {
      posted.unlock();
    }
  }

  private take(kind: Cell): number {
    if (kind === Cell.Part) this.takePart();
    else if (kind === Cell.Accept || kind === Cell.Taken) this.takeAnswer(kind);
    else if (kind === Cell.Opening) this.takeOpening();
    else if (!this.takeDirectly()) this.takeEnvelope(kind);
    return 1;
  }

  /** Copies a short or lent message straight into its posted receive, if it fits. Returns whether it did. */
  private takeDirectly(): boolean {
    const { rings, mailbox } = this;
    const { from, tag } = rings;
    const posted = mailbox.postedFor(from, tag);
    if (posted?.out === undefined || rings.posted?.loanOf(posted) !== undefined) return false;
    checkUnchanged(posted.out, posted.capacity!);
    const count = rings.receive(from, tag, posted.typeId, posted.out, true, 1);
    if (count < 0) return false;
    this.background?.unexpect(posted);
    mailbox.received(posted, { from, tag, count });
    return true;
  }

  private takeEnvelope(kind: Cell): void {
    const { from, tag, typeId, count, offer, lent } = this.rings;
    const bytes = kind === Cell.Eager ? new Uint8Array(this.rings.bytes) : undefined;
    this.rings.take(bytes, 0, false);
    this.mailbox.arrive(new Envelope(from, tag, typeId, count, bytes, offer, kind === Cell.Loan ? lent : 0));
  }

  private takeOpening(): void {
    const { from, tag, typeId, count } = this.rings;
    const envelope = new Envelope(from, tag, typeId, count, new Uint8Array(byteLengthOf(typeId, count)), NO_OFFER);
    this.rings.take(undefined, 0, false);
    this.streamsFrom(from).unshift(new Inflow(envelope, envelope.bytes!, () => void this.mailbox.arrive(envelope)));
  }

  private takePart(): void {
    const { from, bytes } = this.rings;
    const streams = this.streamsFrom(from);
    const [inflow] = streams;
    checkUnchanged(inflow.into, inflow.length);
    this.rings.take(inflow.into, inflow.offset, false);
    inflow.offset += bytes;
    if (inflow.offset < inflow.bytes) return;
    streams.shift();
    inflow.done();
  }

  private takeAnswer(kind: Cell): void {
    const { offer } = this.rings;
    this.rings.take(undefined, 0, false);
    this.answered(offer, kind);
  }

  /** Completes the sends that a receiver's progress thread has copied. Returns whether it found any such receipt. */
  private takeReceipts(): boolean {
    for (let hasTaken = false; ; hasTaken = true) {
      const offer = this.offers.size > 0 ? this.rings.takeReceipt() : NO_OFFER;
      if (offer === NO_OFFER) return hasTaken;
      this.answered(offer, Cell.Taken);
    }
  }

  private answered(offer: number, kind: Cell): void {
    if (offer === this.loanedCopy?.offer) this.dropLoanedCopy();
    if (offer === this.awaitedOffer) {
      this.awaitedOffer = NO_OFFER;
      return;
    }
    const send = this.offers.get(offer)!;
    this.offers.delete(offer);
    if (kind === Cell.Taken) this.mailbox.sent(send);
    else this.writer.add(send.to, this.partsOf(send));
  }

  stop(): void {
    this.stopped = true;
    this.writer.stop();
    this.background?.stop();
    this.dropLoanedCopy();
    this.offers.clear();
    this.streams.length = 0;
    this.copies.length = 0;
  }
}
