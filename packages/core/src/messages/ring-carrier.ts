/**
 * Messages on a shared heap. A short one is a cell in its pair's ring. A long one in the heap lends its address, and the
 * receiver copies it once. A long plain one streams through the ring when its receive has accepted it.
 *
 * A send or a receive that can finish within its call does so with no operation. The rest are the mailbox's.
 */
import { Cell, type Rings } from '../backend/internal.js';
import type { Done } from '../backend/link.js';
import { SHORT_BYTES } from '../calls/plan.js';
import { checkUnchanged } from '../data/arrays.js';
import type { TypedArray } from '../data/dtypes.js';
import type { Context } from '../runtime/context.js';
import { GIVE_UP, NOT_YET_WAITED, pause } from '../runtime/waiting.js';
import type { Carrier } from './carrier.js';
import type { Mailbox } from './mailbox.js';
import { ANY, matches } from './match-queue.js';
import { byteLengthOf, Envelope, type Received, type Send } from './operations.js';
import { RingWriter, type Outgoing } from './ring-writer.js';

/** No ring holds more. */
const RING_CELLS = 2048;
/** What one poll handles, so that a fast sender cannot keep this thread. */
const CELLS_AT_ONCE = 64;
const NO_OFFER = 0;

/** A message whose bytes are on their way. */
class Inflow {
  offset = 0;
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

/** The receive of the call under way. It is younger than every posted one. */
class CurrentReceive {
  from = 0;
  tag = 0;
  typeId = 0;
  /** Set for as long as it wants a message. */
  out: TypedArray | undefined = undefined;
  result: Received | undefined = undefined;
}

export class RingCarrier implements Carrier {
  readonly writer: RingWriter;
  /** The number of the last offer. */
  lastOffer = NO_OFFER;
  /** The offer of the `sendRecv` under way, until it has been taken. */
  awaitedOffer = NO_OFFER;
  private readonly offers = new Map<number, Send>();
  /** By sender, the streams whose parts come next, in their order. */
  private readonly streams: (Inflow[] | undefined)[] = [];
  private readonly copies: Inflow[] = [];
  private readonly current = new CurrentReceive();
  private inCall = false;
  private stopped = false;

  constructor(
    private readonly context: Context,
    private readonly mailbox: Mailbox,
    readonly rings: Rings,
  ) {
    this.writer = new RingWriter(context);
  }

  /** Whether a call may try to finish with no operation. One from a callback of another such call may not. */
  get isFree(): boolean {
    return !this.inCall && !this.stopped;
  }

  /** Returns what it has sent. Anything but `Eager` needs a `Send` to go on. */
  sendNow(to: number, tag: number, typeId: number, data: TypedArray): Cell {
    return this.writer.isClear(to) && this.rings.isOpen(to) ? this.push(to, tag, typeId, data) : Cell.Empty;
  }

  private push(to: number, tag: number, typeId: number, data: TypedArray): Cell {
    const offer = (this.lastOffer % 2 ** 29) + 1;
    const sent = this.rings.send(to, tag, typeId, data, offer);
    if (sent === Cell.Offer || sent === Cell.Loan) this.lastOffer = offer;
    return sent;
  }

  /**
   * Receives a message that is there, or with `lingers` one that soon comes. Then it also waits a moment for
   * `awaitedOffer` to be taken by rank `to`. Without `out` it does only that.
   */
  receiveNow(
    from: number,
    tag: number,
    typeId: number,
    out: TypedArray | undefined,
    to: number,
    lingers: boolean,
  ): Received | undefined {
    const { context, current, rings } = this;
    if (out !== undefined && this.mailbox.holds(from, tag)) return undefined;
    current.from = from;
    current.tag = tag;
    current.typeId = typeId;
    current.out = out;
    current.result = undefined;
    this.inCall = true;
    try {
      const looks = lingers ? context.looks : 1;
      for (let until = NOT_YET_WAITED, cells = 0; cells < RING_CELLS && !this.stopped;) {
        const wants = current.out !== undefined;
        // A message that was left to the mailbox may be what the peer waits for.
        if (!wants && (this.awaitedOffer === NO_OFFER || (out !== undefined && current.result === undefined))) break;
        const kind = rings.peek(wants ? from : to, looks);
        if (kind !== Cell.Empty) cells += this.handle(kind);
        else if (!lingers || context.session.hasWorkBesides(undefined)) break;
        else if ((until = pause(context.link.progress!, until)) === GIVE_UP) break;
      }
    } catch (thrown) {
      context.failFrom(`a message from rank ${rings.from}`, thrown);
    }
    this.inCall = false;
    current.out = undefined;
    return current.result;
  }

  send(send: Send): void {
    const { to, tag, typeId, data, count } = send;
    if (send.sent === Cell.Offer || send.sent === Cell.Loan) return void this.offers.set(send.offer, send);
    const parts = this.partsOf(send);
    this.writer.add(to, {
      isAwaited: false,
      push: () => {
        checkUnchanged(data, count);
        if (send.sent === Cell.Empty && (send.sent = this.push(to, tag, typeId, data)) === Cell.Empty) return 'full';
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
        return offset === data.byteLength ? 'done' : offset > start ? 'working' : 'full';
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

  fetch(envelope: Envelope, into: TypedArray, done: Done): void {
    const inflow = new Inflow(envelope, into, done);
    if (inflow.bytes === 0) return this.reply(envelope, Cell.Taken, done);
    if (envelope.lent === 0)
      return this.reply(envelope, Cell.Accept, () => this.streamsFrom(envelope.from).push(inflow));
    this.copies.push(inflow);
    if (this.copies.length === 1 && inflow.bytes <= SHORT_BYTES) this.copyOn();
  }

  private streamsFrom(from: number): Inflow[] {
    return (this.streams[from] ??= []);
  }

  /** Copies one piece of the oldest lent message. Returns whether it did. */
  private copyOn(): boolean {
    if (this.copies.length === 0) return false;
    const inflow = this.copies[0];
    const { envelope, into, offset } = inflow;
    const bytes = Math.min(SHORT_BYTES, inflow.bytes - offset);
    checkUnchanged(into, inflow.length);
    // The notice of the failure is on its way.
    if (!this.rings.copyLent(envelope.lent, into, offset, bytes)) return (this.copies.shift(), false);
    if ((inflow.offset += bytes) < inflow.bytes) return true;
    this.copies.shift();
    this.reply(envelope, Cell.Taken, inflow.done);
    return true;
  }

  repay(from: number, bytes: number): void {
    this.rings.repay(from, bytes);
  }

  hasCell(): boolean {
    return !this.stopped && this.rings.peek(ANY, 1) !== Cell.Empty;
  }

  /** Returns whether anything moved. A cell that nothing here waits for stays in its ring, where it costs least. */
  poll(looks: number): boolean {
    let moved = false;
    try {
      moved = this.writer.flush();
      moved = this.copyOn() || moved;
      for (let cells = 0; cells < CELLS_AT_ONCE && !this.stopped && this.mailbox.hasPending; moved = true) {
        const kind = this.rings.peek(ANY, moved ? 1 : looks);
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
      for (let cells = 0; cells < RING_CELLS && !this.stopped; cells++) {
        const kind = this.rings.peek(from, 1);
        if (kind === Cell.Empty) return;
        this.handle(kind);
      }
    } catch (thrown) {
      this.context.failFrom(`a message from rank ${from}`, thrown);
    }
  }

  /** Each case removes the cell before it calls anything that could come back here. Returns 1, for the cell. */
  private handle(kind: Cell): number {
    if (kind === Cell.Part) this.takePart();
    else if (kind === Cell.Accept || kind === Cell.Taken) this.takeAnswer(kind);
    else if (kind === Cell.Opening) this.takeOpening();
    else if (!this.takeDirectly(kind)) this.takeEnvelope(kind);
    return 1;
  }

  /** A message that fits a receive goes straight into it. */
  private takeDirectly(kind: Cell): boolean {
    const { rings, current, mailbox } = this;
    const { from, tag, typeId, count } = rings;
    const posted = mailbox.postedFor(from, tag);
    if (posted !== undefined) {
      if (kind !== Cell.Eager || posted.out === undefined || !posted.fits(typeId, count)) return false;
      checkUnchanged(posted.out, posted.capacity!);
      rings.take(posted.out, 0, true);
      mailbox.received(posted, { from, tag, count }, rings.bytes);
      return true;
    }
    const { out } = current;
    if (out === undefined || !matches(current, from, tag) || typeId !== current.typeId || count > out.length)
      return false;
    const bytes = kind === Cell.Eager ? rings.bytes : byteLengthOf(typeId, count);
    if (kind === Cell.Eager) {
      rings.take(out, 0, true);
    } else {
      if (kind !== Cell.Loan || bytes > SHORT_BYTES || !this.writer.isClear(from)) return false;
      if (!rings.copyLent(rings.lent, out, 0, bytes) || !rings.reply(from, Cell.Taken, rings.offer)) return false;
      rings.take(undefined, 0, false);
    }
    if (from !== this.context.rank) this.context.bytesReceived += bytes;
    current.out = undefined;
    current.result = { from, tag, count };
    return true;
  }

  private takeEnvelope(kind: Cell): void {
    const { from, tag, typeId, count, offer, lent } = this.rings;
    const bytes = kind === Cell.Eager ? new Uint8Array(this.rings.bytes) : undefined;
    this.rings.take(bytes, 0, false);
    this.arrive(new Envelope(from, tag, typeId, count, bytes, offer, kind === Cell.Loan ? lent : 0));
  }

  private arrive(envelope: Envelope): void {
    const { current } = this;
    // No later message may overtake it.
    if (!this.mailbox.arrive(envelope) && matches(current, envelope.from, envelope.tag)) current.out = undefined;
  }

  private takeOpening(): void {
    const { from, tag, typeId, count } = this.rings;
    const envelope = new Envelope(from, tag, typeId, count, new Uint8Array(byteLengthOf(typeId, count)), NO_OFFER);
    this.rings.take(undefined, 0, false);
    this.streamsFrom(from).unshift(new Inflow(envelope, envelope.bytes!, () => this.arrive(envelope)));
  }

  private takePart(): void {
    const { from, bytes } = this.rings;
    const streams = this.streamsFrom(from);
    const [inflow] = streams;
    checkUnchanged(inflow.into, inflow.length);
    this.rings.take(inflow.into, inflow.offset, false);
    if ((inflow.offset += bytes) < inflow.bytes) return;
    streams.shift();
    inflow.done();
  }

  private takeAnswer(kind: Cell): void {
    const { offer } = this.rings;
    this.rings.take(undefined, 0, false);
    if (offer === this.awaitedOffer) return void (this.awaitedOffer = NO_OFFER);
    const send = this.offers.get(offer)!;
    this.offers.delete(offer);
    if (kind === Cell.Taken) this.mailbox.sent(send);
    else this.writer.add(send.to, this.partsOf(send));
  }

  stop(): void {
    this.stopped = true;
    this.writer.stop();
    this.offers.clear();
    this.streams.length = this.copies.length = 0;
  }
}
