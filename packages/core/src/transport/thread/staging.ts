/** Copies of plain arrays, in memory that both a rank and its progress thread reach. */
import { platform } from '#platform';
import type { CarryingMemory } from '../../backend/parts.js';
import type { TypedArray } from '../../data/dtypes.js';
import { MAX_STAGED_BYTES } from '../../limits.js';
import { Word } from './protocol.js';

/** Copies under 1 KiB are not counted, as each belongs to a pending operation that takes about as much memory. */
const kibOf = (bytes: number): number => Math.floor(bytes / 1024);

/** Copies take at most this much of the heap, so that they do not crowd the user's arrays out of a small one. */
const HEAP_SHARE = 1 / 8;

export class Staging {
  readonly heap: ArrayBufferLike;
  /** Spare buffers outside the heap, by their length. V8 is slow to collect shared buffers, so they are used again. */
  private readonly spares = new Map<number, ArrayBufferLike[]>();
  private spareBytes = 0;

  constructor(
    private readonly memory: CarryingMemory,
    private readonly words: Int32Array,
  ) {
    this.heap = memory.heap.memory.buffer;
  }

  reaches(array: TypedArray): boolean {
    return array.buffer === this.heap;
  }

  /**
   * Whether `bytes` more may be copied for the sake of background progress. A caller whose copies are bounded in some
   * other way need not ask.
   */
  hasRoom(bytes: number): boolean {
    return bytes === 0 || this.heldBytes + bytes <= MAX_STAGED_BYTES;
  }

  private get heldBytes(): number {
    return 1024 * Atomics.load(this.words, Word.StagedKiB);
  }

  /**
   * Returns a block for a copy. It is in the heap, unless the heap is full or copies already have their share of it.
   */
  borrow(bytes: number): Uint8Array {
    const isCounted = kibOf(bytes) > 0;
    if (isCounted) Atomics.add(this.words, Word.StagedKiB, kibOf(bytes));
    if (isCounted && this.heldBytes > HEAP_SHARE * this.heap.byteLength) return this.outsideHeap(bytes);
    const block = this.memory.borrow(bytes);
    return this.reaches(block) ? block : this.outsideHeap(bytes);
  }

  private outsideHeap(bytes: number): Uint8Array {
    const length = 2 ** Math.ceil(Math.log2(bytes));
    const spare = this.spares.get(length)?.pop();
    if (spare !== undefined) this.spareBytes -= length;
    return new Uint8Array(spare ?? new SharedArrayBuffer(length), 0, bytes);
  }

  copyOf(bytes: Uint8Array): Uint8Array {
    const block = this.borrow(bytes.length);
    platform.copy(block, bytes);
    return block;
  }

  giveBack(block: Uint8Array): void {
    if (kibOf(block.length) > 0) Atomics.sub(this.words, Word.StagedKiB, kibOf(block.length));
    if (this.reaches(block)) return this.memory.giveBack(block);
    const { buffer } = block;
    const { byteLength } = buffer;
    // Lengths are rounded up, at most to double. So if the spares take more than twice the limit, they have lengths
    // that are no longer asked for.
    if (this.spareBytes + byteLength > 2 * MAX_STAGED_BYTES) {
      this.spares.clear();
      this.spareBytes = 0;
    }
    if (!this.spares.has(byteLength)) this.spares.set(byteLength, []);
    this.spares.get(byteLength)!.push(buffer);
    this.spareBytes += byteLength;
  }
}
