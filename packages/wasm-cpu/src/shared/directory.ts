/** The world's fixed block of the heap: how to wake each rank, and where to find the rings that lead to it. */
import type { ThreadIds } from '@tutti/core/internal';
import type { Heap } from '../heap/heap.js';

/** A rank's words share a line that changes only when it sleeps, leaves, or gains a ring. */
const RANK_WORDS = 64;
const ASLEEP = 0;
const LEFT = 1;
const RING_COUNT = 2;
/** The ids of a process's progress thread, which that thread sets before it does any work. */
const [TID, TID_IN_PROC] = [3, 4];
/**
 * The words that record a thread's fence change with every access to a peer's memory, so they lie on other cache lines.
 */
const WRITING = 32;
const WRITING_IN_BACKGROUND = 48;

/**
 * Ranks are local ranks here: indices among those that share the heap. Only ranks that are threads can use `notify`,
 * `block` and `sleep`.
 */
export class Directory {
  private readonly words: Int32Array;

  static create(heap: Heap, size: number): number {
    // The directory is among the heap's first blocks, so its pages are untouched and zero.
    return heap.arena.take(4 * size * (RANK_WORDS + size));
  }

  constructor(
    heap: Pick<Heap, 'buffer'>,
    address: number,
    private readonly size: number,
  ) {
    this.words = new Int32Array(heap.buffer, address, size * (RANK_WORDS + size));
  }

  asleepAt(rank: number): number {
    return this.words.byteOffset + 4 * (rank * RANK_WORDS + ASLEEP);
  }

  /**
   * The address of the word in which a rank's own thread, or its progress thread, records the fence that it is inside.
   */
  writingAt(rank: number, inBackground = false): number {
    return this.words.byteOffset + 4 * (rank * RANK_WORDS + (inBackground ? WRITING_IN_BACKGROUND : WRITING));
  }

  setProgressThread(rank: number, { tid, tidInProc }: ThreadIds): void {
    this.words.set([tid, tidInProc], rank * RANK_WORDS + TID);
  }

  progressThreadOf(rank: number): ThreadIds {
    return { tid: this.words[rank * RANK_WORDS + TID], tidInProc: this.words[rank * RANK_WORDS + TID_IN_PROC] };
  }

  /** Returns whether the rank was asleep, in which case the caller must wake it. */
  claimSleeper(rank: number): boolean {
    const at = rank * RANK_WORDS + ASLEEP;
    return Atomics.load(this.words, at) === 1 && Atomics.exchange(this.words, at, 0) === 1;
  }

  notify(rank: number): void {
    Atomics.notify(this.words, rank * RANK_WORDS + ASLEEP);
  }

  wake(rank: number): void {
    if (this.claimSleeper(rank)) this.notify(rank);
  }

  arm(rank: number): void {
    Atomics.store(this.words, rank * RANK_WORDS + ASLEEP, 1);
  }

  block(rank: number, ms: number): void {
    Atomics.wait(this.words, rank * RANK_WORDS + ASLEEP, 1, ms);
  }

  async sleep(rank: number): Promise<void> {
    const at = rank * RANK_WORDS + ASLEEP;
    if (typeof Atomics.waitAsync === 'function') await Atomics.waitAsync(this.words, at, 1).value;
    // Some browsers lack `Atomics.waitAsync`, and poll instead.
    else while (Atomics.load(this.words, at) === 1) await new Promise((resolve) => setTimeout(resolve, 1));
  }

  markLeft(rank: number): void {
    Atomics.store(this.words, rank * RANK_WORDS + LEFT, 1);
  }

  hasLeft(rank: number): boolean {
    return Atomics.load(this.words, rank * RANK_WORDS + LEFT) === 1;
  }

  addRing(from: number, to: number, address: number): void {
    Atomics.store(this.words, this.size * (RANK_WORDS + to) + from, address);
    Atomics.add(this.words, to * RANK_WORDS + RING_COUNT, 1);
  }

  ringCount(to: number): number {
    return Atomics.load(this.words, to * RANK_WORDS + RING_COUNT);
  }

  /** The address of the ring from one rank to another, or 0 until `from` has made it. */
  ring(from: number, to: number): number {
    return Atomics.load(this.words, this.size * (RANK_WORDS + to) + from) >>> 0;
  }
}
