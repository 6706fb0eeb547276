/**
 * A communicator's shared words. Each rank has a seat, a page that it writes and its peers read.
 *
 * Rounds alternate between two slots. That is safe because each round is a barrier: a rank that starts round n + 2
 * has seen everyone start round n + 1, so nobody is still reading what it wrote for round n.
 */
import { MAX_DETAIL_BYTES, type Route } from '@tutti/core/backend';
import type { Heap } from '../heap/heap.js';
import { PAGE_BYTES, zero } from '../heap/pages.js';
import { Tape } from '../heap/tape.js';

/** Offsets in words. Those with different writers or readers are 128 bytes apart, as processors fetch lines in pairs. */
export const Seat = {
  HALTED: 0,
  /** In the first seat only: how many ranks have closed. */
  CLOSERS: 1,
  STEP: 32,
  STAGE: 33,
  /** Two lines, one for each parity. */
  WORK: 64,
  WORK_STRIDE: 32,
  DETAIL: 128,
  DETAIL_STRIDE: 64,
  SLOT: 256,
  /** The operands of reruns, for each parity. Read by its own rank alone. */
  TAPE: 2048,
  TAPE_STRIDE: 1024,
} as const;

/**
 * The round's number, the descriptor and a payload of up to 32 bytes arrive in one cache line. A longer payload keeps
 * out of that line, which peers poll while it is written.
 */
export const Slot = { ROUND: 0, DESCRIPTOR: 1, PAYLOAD: 8, LONG_PAYLOAD: 32, INPUT: 8, OUTPUT: 9 } as const;
/** A progress word is twice the chunks done, plus one while inside another. The rank has one, and so has its deputy. */
export const Work = { CLAIMED: 0, PROGRESS: 1, DEPUTY_PROGRESS: 2 } as const;

export const MAX_INLINE_BYTES = 2048;
/** Long enough to get a page to itself, which any thread may free. */
const SEAT_BYTES = 0.75 * PAGE_BYTES;
const SLOT_WORDS = (MAX_INLINE_BYTES + 128) / 4;

const SPARE_AT = 16 * 1024;
export const SPARE_BYTES = 24 * 1024;

/** What a board needs from its link. */
export interface Neighbourhood {
  wake(worldRank: number): void;
  hasExited(worldRank: number): boolean;
}

/** One communicator's seats in the heap, where its ranks agree and claim work. */
export class Board {
  readonly rank: number;
  readonly size: number;
  readonly words: Int32Array;
  /** A longer stage needs fewer barriers, and every rank has two. */
  readonly stageBytes: number;
  /** Indexes into `words`, by rank: of the seats, and of the slots and work lines of each parity. */
  readonly seats: Int32Array;
  readonly slots: readonly [Int32Array, Int32Array];
  readonly workLines: readonly [Int32Array, Int32Array];
  readonly members: readonly number[];
  private halting = false;

  /** Seats start at different places in their pages, or their lines would all compete for one set of the cache. */
  static reserve(heap: Heap, worldRank: number): number {
    const address = Math.ceil(heap.arena.take(SEAT_BYTES) / 128 + (worldRank % 16)) * 128;
    zero(heap.buffer, address, 4 * (Seat.SLOT + 2 * SLOT_WORDS));
    return address;
  }

  /** Frees a seat that no board will use. */
  static release(heap: Heap, address: number): void {
    heap.arena.give(address, SEAT_BYTES);
  }

  constructor(
    readonly heap: Heap,
    route: Pick<Route, 'rank' | 'members'>,
    addresses: readonly number[],
    private readonly neighbourhood: Neighbourhood,
  ) {
    this.rank = route.rank;
    this.size = addresses.length;
    this.stageBytes = (this.size <= 8 ? 512 : 128) * 1024;
    this.members = route.members;
    this.words = heap.words;
    this.seats = Int32Array.from(addresses, (address) => address / 4);
    const at = (offset: number): Int32Array => this.seats.map((seat) => seat + offset);
    this.slots = [at(Seat.SLOT), at(Seat.SLOT + SLOT_WORDS)];
    this.workLines = [at(Seat.WORK), at(Seat.WORK + Seat.WORK_STRIDE)];
  }

  /** The rest of this rank's seat, for the deputy's orders. */
  get spareAt(): number {
    return 4 * this.seats[this.rank] + SPARE_AT;
  }

  /** A fresh one, which makes the last of this parity useless. */
  tape(parity: number): Tape {
    const at = this.seats[this.rank] + Seat.TAPE + parity * Seat.TAPE_STRIDE;
    return new Tape(new Uint32Array(this.heap.buffer, 4 * at, Seat.TAPE_STRIDE));
  }

  /** Before this rank announces a round, after which a peer may claim from its lane. */
  clearWork(parity: number): void {
    const line = this.workLines[parity][this.rank];
    this.words[line + Work.CLAIMED] = this.words[line + Work.PROGRESS] = this.words[line + Work.DEPUTY_PROGRESS] = 0;
  }

  writeDetail(parity: number, detail: Uint8Array): void {
    const at = this.seats[this.rank] + Seat.DETAIL + parity * Seat.DETAIL_STRIDE;
    this.words[at] = detail.length;
    if (detail.length > 0) this.heap.view(4 * (at + 1), MAX_DETAIL_BYTES).set(detail);
  }

  readDetail(parity: number, rank: number): Uint8Array {
    const at = this.seats[rank] + Seat.DETAIL + parity * Seat.DETAIL_STRIDE;
    return this.heap.view(4 * (at + 1), this.words[at]);
  }

  /** Only the rank that completes something calls this, so a sleeper wakes once for it, however many ranks there are. */
  wakeOthers(): void {
    const { members, rank } = this;
    for (let other = 0; other < members.length; other++) if (other !== rank) this.neighbourhood.wake(members[other]);
  }

  isHalted(): boolean {
    return Atomics.load(this.words, this.seats[this.rank] + Seat.HALTED) === 1;
  }

  /**
   * A worker marks itself busy and then looks for the halt; this sets the halt and then looks for busy workers.
   * So either the worker stays out of this rank's buffers, or it is seen here.
   */
  halt(): boolean {
    const { words, seats, workLines } = this;
    if (!this.halting) for (const seat of seats) Atomics.store(words, seat + Seat.HALTED, 1);
    this.halting = true;
    const isBusy = (rank: number): boolean =>
      workLines.some(
        (lines) =>
          ((Atomics.load(words, lines[rank] + Work.PROGRESS) |
            Atomics.load(words, lines[rank] + Work.DEPUTY_PROGRESS)) &
            1) ===
          1,
      );
    return this.members.every(
      (member, rank) => rank === this.rank || !isBusy(rank) || this.neighbourhood.hasExited(member),
    );
  }

  /** Peers may still read this rank's last slot or stage, so the last to close frees them all. */
  close(): void {
    const { words, seats, heap } = this;
    if (Atomics.add(words, seats[0] + Seat.CLOSERS, 1) + 1 < this.size) return;
    for (const seat of seats) {
      const stage = words[seat + Seat.STAGE] >>> 0;
      if (stage !== 0) heap.arena.give(stage, 2 * this.stageBytes);
      Board.release(heap, 4 * seat);
    }
  }
}
