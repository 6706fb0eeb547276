/**
 * Background progress. A rank publishes lists of work in the heap for its progress thread, which it starts on first
 * need. That thread checks the lists every few milliseconds, and takes up only one that the rank has not touched since
 * the last check. So while ranks simply wait, the thread neither works nor is woken.
 *
 * Each list has an entry in a table. The entry is also a lock, so that one thread at a time holds the list. The
 * progress thread releases it after every step.
 */
import type { ProgressShareSource } from '@tutti/core/internal';
import type { Heap } from '../heap/heap.js';
import { zero } from '../heap/pages.js';

/**
 * The words that a rank and its progress thread share: the thread's state, a count of the times that a list has grown,
 * room for the thread to read a cell into, and an entry for each work list.
 */
export const WorkTable = { STATE: 0, GROWTH: 1, SEEN: 16, FIRST_ENTRY: 32, WORDS: 2048 } as const;
export const State = { CHECKING: 0, PARKED: 1, DISMISSED: 2 } as const;
/**
 * `BEAT` changes whenever the rank itself works on the entry's list. `FIRST` is the address of that list's first
 * record.
 */
export const Entry = { HOLDER: 0, BEAT: 1, SEAT: 2, KIND: 3, FIRST: 4, WORDS: 8 } as const;
/** Who holds an entry's list. */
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
  /** The address of the words that `WorkTable` lays out. */
  readonly workTable: number;
  /** Present among processes. */
  readonly share?: ProgressShareSource;
}

export class ProgressThread {
  private workTable: Int32Array | undefined;

  /**
   * Without `takesLists`, the thread is given only long calls that are under way. That is for ranks that all run on one
   * thread, of which there may be too many to start a progress thread for each at its first two calls.
   */
  constructor(
    private readonly heap: Heap,
    readonly takesLists: boolean,
    private readonly startThread: (workTable: number) => void,
  ) {}

  /** Returns an entry that the rank holds, or nothing if so many communicators are at work that none is free. */
  reserve(kind: Kind, seat: number): number | undefined {
    this.workTable ??= this.start();
    const { workTable } = this;
    let entry: number = WorkTable.FIRST_ENTRY;
    while (entry < WorkTable.WORDS && workTable[entry + Entry.HOLDER] !== Holder.UNUSED) entry += Entry.WORDS;
    if (entry === WorkTable.WORDS) return undefined;
    this.beat(entry);
    workTable[entry + Entry.HOLDER] = Holder.RANK;
    workTable[entry + Entry.SEAT] = seat;
    workTable[entry + Entry.KIND] = kind;
    return entry;
  }

  /** Unlocks a list, whose first record is at `first`, so that the progress thread may work on it. */
  publish(entry: number, first: number, hasGrown: boolean): void {
    const workTable = this.workTable!;
    workTable[entry + Entry.FIRST] = first;
    Atomics.store(workTable, entry + Entry.HOLDER, Holder.NOBODY);
    if (!hasGrown) return;
    Atomics.add(workTable, WorkTable.GROWTH, 1);
    if (Atomics.compareExchange(workTable, WorkTable.STATE, State.PARKED, State.CHECKING) === State.PARKED)
      Atomics.notify(workTable, WorkTable.STATE);
  }

  /**
   * Locks a list for the rank. That may mean waiting for the progress thread to end a step, which itself waits for no
   * peer.
   */
  withdraw(entry: number): void {
    const workTable = this.workTable!;
    this.beat(entry);
    while (Atomics.compareExchange(workTable, entry + Entry.HOLDER, Holder.NOBODY, Holder.RANK) === Holder.THREAD)
      Atomics.wait(workTable, entry + Entry.HOLDER, Holder.THREAD);
  }

  /** Frees an entry that the rank holds. */
  release(entry: number): void {
    this.workTable![entry + Entry.HOLDER] = Holder.UNUSED;
  }

  dismiss(): void {
    if (this.workTable === undefined) return;
    Atomics.store(this.workTable, WorkTable.STATE, State.DISMISSED);
    Atomics.notify(this.workTable, WorkTable.STATE);
  }

  /** The counter stays odd, as zero marks an entry that has never been used. */
  private beat(entry: number): void {
    this.workTable![entry + Entry.BEAT] = (this.workTable![entry + Entry.BEAT] + 2) | 1;
  }

  private start(): Int32Array {
    const address = this.heap.arena.take(4 * WorkTable.WORDS);
    zero(this.heap.buffer, address, 4 * WorkTable.WORDS);
    this.startThread(address);
    return new Int32Array(this.heap.buffer, address, WorkTable.WORDS);
  }
}
