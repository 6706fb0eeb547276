/**
 * The agreement rounds of a communicator, over notes. Each is an allgather of every rank's statement, with short inputs
 * attached, and several may be under way at once. `agreement-route.ts` says who sends what to whom.
 */
import { platform } from '#platform';
import { COMPARED_WORDS, DESCRIPTOR_WORDS, type Plan, type Statement } from '../backend/engine.js';
import { hopsOf, type Hop } from './agreement-route.js';
import { NoteKind, type Note } from './notes.js';
import type { Participant } from './participant.js';

/**
 * An entry holds the lengths of its detail and payload, the descriptor, and then the detail and the payload, each
 * padded to a word.
 */
const FIXED_BYTES = 8 + 4 * DESCRIPTOR_WORDS;
const padded = (bytes: number): number => (bytes + 3) & ~3;
/** How many ended rounds are kept for reuse. A peer is seldom more than one round ahead. */
const SPARE_ROUNDS = 3;

/** One rank's entry in a round. Its memory and views are reused for as long as later rounds bring the same lengths. */
export class Entry implements Statement {
  readonly descriptor: Int32Array;
  readonly detail: Uint8Array;
  readonly payload: Uint8Array;

  constructor(
    readonly whole: Uint8Array,
    readonly detailBytes: number,
    readonly payloadBytes: number,
  ) {
    const words = new Int32Array(whole.buffer, whole.byteOffset, 2 + DESCRIPTOR_WORDS);
    const payloadAt = FIXED_BYTES + padded(detailBytes);
    words[0] = detailBytes;
    words[1] = payloadBytes;
    this.descriptor = words.subarray(2);
    this.detail = whole.subarray(FIXED_BYTES, FIXED_BYTES + detailBytes);
    this.payload = whole.subarray(payloadAt, payloadAt + payloadBytes);
  }
}

/** Reads one of an entry's two lengths, which are under 2^24. */
const lengthAt = (bytes: Uint8Array, at: number): number => bytes[at] | (bytes[at + 1] << 8) | (bytes[at + 2] << 16);

export class Round {
  number = 0;
  readonly entries: Entry[] = [];
  readonly present: Uint8Array;
  private arrived = 0;
  private nextHop = 0;
  /** The peers that have been sent this rank's statement outside its route. */
  private introduced: Set<number> | undefined = undefined;
  /**
   * How many of this rank's notes have not left yet. A round ends only once they all have: if the program went on to
   * compute, or ended, peers would wait for them.
   */
  private unsent = 0;

  constructor(
    private readonly own: Participant,
    private readonly hops: readonly Hop[],
  ) {
    this.present = new Uint8Array(own.size);
  }

  reset(number: number): this {
    this.number = number;
    this.present.fill(0);
    this.arrived = 0;
    this.nextHop = 0;
    this.introduced = undefined;
    return this;
  }

  /** Whether every rank's statement has arrived. */
  get isComplete(): boolean {
    return this.arrived === this.own.size;
  }

  /** Whether this rank has sent all that its peers need from it to complete the round. */
  get isSent(): boolean {
    return this.nextHop === this.hops.length && this.unsent === 0;
  }

  state({ descriptor, detail }: Plan, payload: Uint8Array): void {
    const own = this.admit(this.own.rank, detail.length, payload.length);
    own.descriptor.set(descriptor);
    if (detail.length > 0) own.detail.set(detail);
    platform.copy(own.payload, payload);
  }

  receive({ a: firstOwner, b: count, body }: Note): void {
    for (let i = 0, at = 0; i < count; i++) {
      const rank = (firstOwner + i) % this.own.size;
      const isNew = this.present[rank] === 0;
      const { whole } = isNew ? this.admit(rank, lengthAt(body, at), lengthAt(body, at + 4)) : this.entries[rank];
      if (isNew) platform.copy(whole, count === 1 ? body : body.subarray(at, at + whole.length));
      at += whole.length;
    }
  }

  private admit(rank: number, detailBytes: number, payloadBytes: number): Entry {
    const old = this.entries[rank] as Entry | undefined;
    if (old?.detailBytes !== detailBytes || old.payloadBytes !== payloadBytes) {
      const whole = this.own.memory.borrow(FIXED_BYTES + padded(detailBytes) + padded(payloadBytes));
      this.entries[rank] = new Entry(whole, detailBytes, payloadBytes);
      if (old !== undefined) this.own.memory.giveBack(old.whole);
    }
    this.present[rank] = 1;
    this.arrived++;
    return this.entries[rank];
  }

  /** Sends each hop whose entries are all here. */
  passOn(): void {
    const { hops } = this;
    while (this.nextHop < hops.length && this.holds(hops[this.nextHop])) this.send(hops[this.nextHop++]);
  }

  /** Sends this rank's statement ahead of its first data for a peer, unless a note of the route has done so. */
  introduceTo(peer: number): void {
    const { rank } = this.own;
    const isOnRoute = ({ to, first }: Hop, i: number): boolean => to === peer && first === rank && i < this.nextHop;
    if (this.hops.some(isOnRoute) || this.introduced?.has(peer)) return;
    this.introduced ??= new Set();
    this.introduced.add(peer);
    this.send({ to: peer, first: rank, count: 1 });
  }

  /** Whether a peer is known to have made the same call, so that what it sends has the lengths that this rank expects. */
  agreesWith(peer: number): boolean {
    if (this.present[peer] === 0) return false;
    const [own, theirs] = [this.entries[this.own.rank].descriptor, this.entries[peer].descriptor];
    for (let word = 0; word < COMPARED_WORDS; word++) if (own[word] !== theirs[word]) return false;
    return true;
  }

  private holds({ first, count }: Hop): boolean {
    for (let i = 0; i < count; i++) if (this.present[(first + i) % this.own.size] === 0) return false;
    return true;
  }

  private send({ to, first, count }: Hop): void {
    this.unsent++;
    const body = count === 1 ? this.entries[first].whole : this.join(first, count);
    this.own.notes.post(to, NoteKind.Statements, first, count, this.number, body, this.sent);
  }

  private join(first: number, count: number): Uint8Array {
    const parts = Array.from({ length: count }, (_, i) => this.entries[(first + i) % this.own.size].whole);
    const body = new Uint8Array(parts.reduce((bytes, { length }) => bytes + length, 0));
    let at = 0;
    for (const part of parts) {
      body.set(part, at);
      at += part.length;
    }
    return body;
  }

  private readonly sent = (): void => {
    if (--this.unsent === 0 && this.isComplete) this.own.advance();
  };

  free(): void {
    this.entries.forEach(({ whole }) => this.own.memory.giveBack(whole));
  }
}

/** The rounds that are under way here, or at a peer. */
export class Rounds {
  private readonly open = new Map<number, Round>();
  private readonly spare: Round[] = [];
  private readonly hops: readonly Hop[];
  private lastEnded = 0;

  constructor(private readonly own: Participant) {
    this.hops = hopsOf(own.rank, own.size, own.hosts);
    own.notes.on([NoteKind.Statements], (_, note) => {
      // A statement that came ahead of its sender's data comes again by the route, perhaps after its round has ended.
      if (note.c <= this.lastEnded) return;
      this.get(note.c).receive(note);
      own.advance();
    });
  }

  get(number: number): Round {
    let round = this.open.get(number);
    if (round === undefined) {
      round = (this.spare.pop() ?? new Round(this.own, this.hops)).reset(number);
      this.open.set(number, round);
    }
    return round;
  }

  /** Ends a round. Rounds must be ended in their order. */
  end(round: Round): void {
    this.lastEnded = round.number;
    this.open.delete(round.number);
    if (this.spare.length < SPARE_ROUNDS) this.spare.push(round);
    else round.free();
  }

  free(): void {
    for (const round of [...this.open.values(), ...this.spare.splice(0)]) round.free();
    this.open.clear();
  }
}
