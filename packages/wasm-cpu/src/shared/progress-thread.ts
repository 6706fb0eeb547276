/**
 * Background progress. A rank that has begun long work on the heap offers it to its progress thread, which it starts on
 * first need. That thread checks the offers every few milliseconds, and takes up only one that the rank has not touched
 * since the last check. So while ranks simply wait, it neither works nor is woken.
 */
import type { Heap } from '../heap/heap.js';
import { zero } from '../heap/pages.js';

/** The words that a rank and its progress thread share: the thread's state, and an entry for each offer. */
export const Offers = { STATE: 0, FIRST_ENTRY: 16, WORDS: 1024 } as const;
export const State = { LOOKING: 0, PARKED: 1, DISMISSED: 2 } as const;
/** `BEAT` changes whenever the rank itself works on the offer. */
export const Entry = { STATUS: 0, BEAT: 1, SEAT: 2, WORDS: 3 } as const;
export const Status = { FREE: 0, OFFERED: 1, TAKEN: 2, SPENT: 3 } as const;

/** What a progress thread starts with. */
export interface ProgressData {
  readonly module: WebAssembly.Module;
  readonly memory: WebAssembly.Memory;
  readonly directory: number;
  readonly rank: number;
  readonly size: number;
  readonly offers: number;
}

export class ProgressThread {
  private offers: Int32Array | undefined;

  constructor(
    private readonly heap: Heap,
    private readonly startThread: (offers: number) => void,
  ) {}

  /** Returns the offer's entry, or nothing if so many communicators are at work that there is none free. */
  offer(seat: number): number | undefined {
    const offers = (this.offers ??= this.start());
    let entry: number = Offers.FIRST_ENTRY;
    while (entry < Offers.WORDS && offers[entry + Entry.STATUS] !== Status.FREE) entry += Entry.WORDS;
    if (entry === Offers.WORDS) return undefined;
    this.beat(entry);
    offers[entry + Entry.SEAT] = seat;
    Atomics.store(offers, entry + Entry.STATUS, Status.OFFERED);
    if (Atomics.compareExchange(offers, Offers.STATE, State.PARKED, State.LOOKING) === State.PARKED)
      Atomics.notify(offers, Offers.STATE);
    return entry;
  }

  /**
   * Shows that the rank has worked on an offer. The counter stays odd, as zero marks an entry that has never been used.
   */
  beat(entry: number): void {
    this.offers![entry + Entry.BEAT] = (this.offers![entry + Entry.BEAT] + 2) | 1;
  }

  /**
   * Takes an offer back. Returns false while the progress thread is working on it; that thread wakes the rank when it
   * stops.
   */
  withdraw(entry: number): boolean {
    const offers = this.offers!;
    if (Atomics.compareExchange(offers, entry + Entry.STATUS, Status.OFFERED, Status.FREE) === Status.TAKEN)
      return false;
    offers[entry + Entry.STATUS] = Status.FREE;
    return true;
  }

  dismiss(): void {
    if (this.offers === undefined) return;
    Atomics.store(this.offers, Offers.STATE, State.DISMISSED);
    Atomics.notify(this.offers, Offers.STATE);
  }

  private start(): Int32Array {
    const address = this.heap.arena.take(4 * Offers.WORDS);
    zero(this.heap.buffer, address, 4 * Offers.WORDS);
    this.startThread(address);
    return new Int32Array(this.heap.buffer, address, Offers.WORDS);
  }
}
