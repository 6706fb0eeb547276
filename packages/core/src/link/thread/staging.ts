/** Copies of plain arrays, in memory that both a rank and its progress thread reach. */
import { platform } from '#platform';
import type { CarryingMemory } from '../../backend/parts.js';
import type { TypedArray } from '../../data/dtypes.js';
import { MAX_STAGED_BYTES } from '../../limits.js';
import { Word } from './protocol.js';

/** Shorter copies are not counted, as each belongs to a pending operation that takes about as much memory. */
const kibOf = (bytes: number): number => Math.floor(bytes / 1024);

export class Staging {
  readonly heap: ArrayBufferLike;

  constructor(
    private readonly memory: CarryingMemory,
    private readonly words: Int32Array,
  ) {
    this.heap = memory.heap.memory.buffer;
  }

  reaches(array: TypedArray): boolean {
    return array.buffer === this.heap;
  }

  /** Whether so much more may be copied for the sake of background progress. What is bounded otherwise need not ask. */
  hasRoom(bytes: number): boolean {
    return bytes === 0 || 1024 * Atomics.load(this.words, Word.StagedKiB) + bytes <= MAX_STAGED_BYTES;
  }

  /** In the heap unless that is full. */
  borrow(bytes: number): Uint8Array {
    const block = this.memory.borrow(bytes);
    if (kibOf(bytes) > 0) Atomics.add(this.words, Word.StagedKiB, kibOf(bytes));
    return this.reaches(block) ? block : new Uint8Array(new SharedArrayBuffer(bytes));
  }

  copyOf(bytes: Uint8Array): Uint8Array {
    const block = this.borrow(bytes.length);
    platform.copy(block, bytes);
    return block;
  }

  giveBack(block: Uint8Array): void {
    if (kibOf(block.length) > 0) Atomics.sub(this.words, Word.StagedKiB, kibOf(block.length));
    if (this.reaches(block)) this.memory.giveBack(block);
  }
}
