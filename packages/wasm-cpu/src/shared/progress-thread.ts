/**
 * Background progress. A rank offers lists of work on the heap to its progress thread, which it starts on first need.
 * That thread checks the offers every few milliseconds, and takes up only one that the rank has not touched since the
 * last check. So while ranks simply wait, it neither works nor is woken.
 *
 * An offer is also a lock: one thread at a time has its list. The progress thread gives it up after every step.
 */
import type { ProgressShareSource } from '@tutti/core/internal';
import type { Heap } from '../heap/heap.js';
import { zero } from '../heap/pages.js';

/**
 * The words that a rank and its progress thread share: the thread's state, a count of the times that a list has grown,
 * room for the thread to read a cell into, and an entry for each offer.
 */
export const Offers = { STATE: 0, GROWTH: 1, SEEN: 16, FIRST_ENTRY: 32, WORDS: 2048 } as const;
export const State = { CHECKING: 0, PARKED: 1, DISMISSED: 2 } as const;
/** `BEAT` changes whenever the rank itself works on the offer. `FIRST` is the address of its list's first record. */
export const Entry = { HOLDER: 0, BEAT: 1, SEAT: 2, KIND: 3, FIRST: 4, WORDS: 8 } as const;
/** Who has an entry's list. */
export const Holder = { UNUSED: 0, NOBODY: 1, RANK: 2, THREAD: 3 } as const;
export const Kind = { CALLS: 0, RECEIVES: 1 } as const;
export type Kind = (typeof Kind)[keyof typeof Kind];

/** What a progress thread starts with. `localRanks` are the world ranks that share the heap, and `rank` is an index of them. */
export interface ProgressData {
  readonly module: WebAssembly.Module;
  readonly memory: WebAssembly.Memory;
  readonly directory: number;
  readonly rank: number;
  readonly localRanks: readonly number[];
  readonly offers: number;
  /** Present among processes. */
  readonly share?: ProgressShareSource;
}

export class ProgressThread {
  private offers: Int32Array | undefined;

  /**
   * Without `takesLists` it is offered only long calls that are under way. That is for ranks on one thread, of which
   * there may be too many to start a thread for each at its first two calls.
   */
  constructor(
    private readonly heap: Heap,
    readonly takesLists: boolean,
    private readonly startThread: (offers: number) => void,
  ) {}

  /** Returns an entry that the rank holds, or nothing if so many communicators are at work that none is free. */
  reserve(kind: Kind, seat: number): number | undefined {
    const offers = (this.offers ??= this.start());
    let entry: number = Offers.FIRST_ENTRY;
    while (entry < Offers.WORDS && offers[entry + Entry.HOLDER] !== Holder.UNUSED) entry += Entry.WORDS;
    if (entry === Offers.WORDS) return undefined;
    this.beat(entry);
    offers[entry + Entry.HOLDER] = Holder.RANK;
    offers[entry + Entry.SEAT] = seat;
    offers[entry + Entry.KIND] = kind;
    return entry;
  }

  offer(entry: number, first: number, hasGrown: boolean): void {
    const offers = this.offers!;
    offers[entry + Entry.FIRST] = first;
    Atomics.store(offers, entry + Entry.HOLDER, Holder.NOBODY);
    if (!hasGrown) return;
    Atomics.add(offers, Offers.GROWTH, 1);
    if (Atomics.compareExchange(offers, Offers.STATE, State.PARKED, State.CHECKING) === State.PARKED)
      Atomics.notify(offers, Offers.STATE);
  }

  /** Takes an offer back. That may mean waiting for the progress thread to end a step, which waits for no peer. */
  withdraw(entry: number): void {
    const offers = this.offers!;
    this.beat(entry);
    while (Atomics.compareExchange(offers, entry + Entry.HOLDER, Holder.NOBODY, Holder.RANK) === Holder.THREAD)
      Atomics.wait(offers, entry + Entry.HOLDER, Holder.THREAD);
  }

  /** Frees an entry that the rank holds. */
  release(entry: number): void {
    this.offers![entry + Entry.HOLDER] = Holder.UNUSED;
  }

  dismiss(): void {
    if (this.offers === undefined) return;
    Atomics.store(this.offers, Offers.STATE, State.DISMISSED);
    Atomics.notify(this.offers, Offers.STATE);
  }

  /** The counter stays odd, as zero marks an entry that has never been used. */
  private beat(entry: number): void {
    this.offers![entry + Entry.BEAT] = (this.offers![entry + Entry.BEAT] + 2) | 1;
  }

  private start(): Int32Array {
    const address = this.heap.arena.take(4 * Offers.WORDS);
    zero(this.heap.buffer, address, 4 * Offers.WORDS);
    this.startThread(address);
    return new Int32Array(this.heap.buffer, address, Offers.WORDS);
  }
}
