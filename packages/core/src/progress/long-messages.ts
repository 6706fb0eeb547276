/**
 * A communicator's long messages, on the progress thread. The rank alone matches them. But if an offer is likely to
 * match a posted receive, and the rank does not take the offer up, the thread fetches the message into a copy.
 */
import type { Done } from '../backend/link.js';
import { Fetched } from '../transport/thread/protocol.js';
import type { Staging } from '../transport/thread/staging.js';
import { MatchQueue, type Matchable } from '../messages/match-queue.js';
import { byteLengthOf } from '../messages/operations.js';
import { Pieces, type Addressed } from '../messages/pieces.js';
import type { Note } from '../runtime/notes.js';
import type { Participant } from '../runtime/participant.js';
import type { Outbox } from './outbox.js';

/** How long a rank has to take an offer up. If it does, the message goes straight into its array. */
const RANKS_TURN_MS = 1;

interface Offered extends Matchable {
  readonly typeId: number;
  readonly count: number;
  readonly offer: number;
  /** The copy that the message is being fetched into, and whether all of it has arrived. */
  copy: Uint8Array | undefined;
  isHere: boolean;
  /** The number of the reply to the rank's `Fetch`, once that command has come. */
  reply: number | undefined;
}

export interface Expected extends Matchable {
  readonly typeId: number;
  readonly capacity: number;
}

export class LongMessages {
  private readonly pieces: Pieces;
  /** For each sender, the offers that the rank has not finished with. */
  private readonly offers = new Map<number, Map<number, Offered>>();
  private readonly untaken = new MatchQueue<Offered>(false);
  private readonly expected = new MatchQueue<Expected>(true);
  private readonly bySerial = new Map<number, Expected>();
  private timer: ReturnType<typeof setTimeout> | undefined;

  constructor(
    private readonly own: Participant,
    private readonly outbox: Outbox,
    private readonly staging: Staging,
  ) {
    this.pieces = new Pieces(own);
  }

  send(envelope: Addressed, reply: number, offer: number, data: Uint8Array): void {
    this.pieces.offer(
      envelope,
      offer,
      data,
      this.checked(() => this.outbox.reply(reply)),
    );
  }

  granted(to: number, note: Note): boolean {
    return this.pieces.granted(to, note);
  }

  /** Records an offer that is being passed on to the rank. */
  offered(from: number, offer: number, { a: tag, b: typeId, c: count }: Note): void {
    const one = { from, tag, typeId, count, offer, position: 0, copy: undefined, isHere: false, reply: undefined };
    this.offersOf(from).set(offer, one);
    this.untaken.add(one);
    if (this.expected.size > 0) this.fetchAheadSoon();
  }

  expect(serial: number, receive: Expected): void {
    this.bySerial.set(serial, receive);
    this.expected.add(receive);
    if (this.untaken.size > 0) this.fetchAheadSoon();
  }

  unexpect(serial: number): void {
    this.expected.remove(this.bySerial.get(serial)!);
    this.bySerial.delete(serial);
  }

  private fetchAheadSoon(): void {
    this.timer ??= setTimeout(() => {
      this.timer = undefined;
      for (const one of this.expected.size > 0 ? this.untaken.all() : []) {
        const receive = this.expected.find(one.from, one.tag);
        if (receive?.typeId !== one.typeId || receive.capacity < one.count || !this.fetchCopy(one)) continue;
        this.expected.remove(receive);
        this.untaken.remove(one);
      }
    }, RANKS_TURN_MS);
  }

  /** Returns false if there is no room for a copy. */
  private fetchCopy(one: Offered, bytes = byteLengthOf(one.typeId, one.count)): boolean {
    const { staging } = this;
    if (!staging.hasRoom(bytes)) return false;
    const copy = staging.borrow(bytes);
    if (!staging.reaches(copy)) {
      staging.giveBack(copy);
      return false;
    }
    one.copy = copy;
    const arrived = (): void => {
      one.isHere = true;
      this.handOver(one);
    };
    this.pieces.fetch(one.from, one.offer, copy, bytes, this.checked(arrived));
    return true;
  }

  private handOver({ reply, isHere, copy }: Offered): void {
    if (reply !== undefined && isHere) this.outbox.reply(reply, Fetched.Held, copy!.byteOffset);
  }

  /** The rank has matched an offer. `into` is absent where the thread cannot reach the receive's array. */
  fetch(reply: number, from: number, offer: number, bytes: number, into: Uint8Array | undefined): void {
    const offers = this.offersOf(from);
    // The thread has not seen an offer that came before it had adopted the communicator.
    if (!offers.has(offer)) this.offered(from, offer, { a: 0, b: 0, c: 0 } as Note);
    const one = offers.get(offer)!;
    this.untaken.remove(one);
    one.reply = reply;
    if (one.copy !== undefined) return this.handOver(one);
    if (into === undefined && this.fetchCopy(one, bytes)) return;
    offers.delete(offer);
    if (into === undefined) this.outbox.reply(reply, Fetched.Declined);
    else
      this.pieces.fetch(
        from,
        offer,
        into,
        bytes,
        this.checked(() => this.outbox.reply(reply, Fetched.InPlace)),
      );
  }

  release(from: number, offer: number): void {
    const offers = this.offersOf(from);
    this.staging.giveBack(offers.get(offer)!.copy!);
    offers.delete(offer);
  }

  /** The transport must already have cancelled the communicator's transfers. */
  close(): void {
    clearTimeout(this.timer);
    this.pieces.stop();
    for (const offers of this.offers.values())
      for (const { copy } of offers.values()) if (copy) this.staging.giveBack(copy);
  }

  private offersOf(from: number): Map<number, Offered> {
    let offers = this.offers.get(from);
    if (offers === undefined) {
      offers = new Map();
      this.offers.set(from, offers);
    }
    return offers;
  }

  private checked(done: () => void): Done {
    return (error) => (error === undefined ? done() : this.own.fail(error));
  }
}
