/** One thread's allocator. Its bookkeeping lives outside the heap, where no stray write can reach it. */
import { TuttiError } from '@tutti/core';
import { Owner, PAGE_BYTES, sizeText, zero, type Pages } from './pages.js';

/** Blocks never share a cache line. */
const SMALLEST_BLOCK = 64;
const LARGEST_SMALL_BLOCK = PAGE_BYTES / 2;

/**
 * Tutti's long blocks start half-way into a 4 KiB page. A long plain array starts 16 bytes into one, and on AMD
 * processors memcpy is fifteen times slower between addresses that differ by so little within their pages. It is fastest
 * where they are alike within a cache line.
 */
const SKEW_BYTES = 2048 + 16;

/** A page cut into equal blocks. */
interface Slab {
  readonly address: number;
  readonly free: number[];
  readonly capacity: number;
}

function blockSize(bytes: number): number {
  return bytes <= SMALLEST_BLOCK ? SMALLEST_BLOCK : 1 << (32 - Math.clz32(bytes - 1));
}

export class Arena {
  private readonly slabOfPage = new Map<number, Slab>();
  /** For each block size, the slabs with a free block. */
  private readonly roomy = new Map<number, Slab[]>();

  constructor(
    private readonly buffer: ArrayBufferLike,
    private readonly pages: Pages,
    private readonly owner: Owner,
    private readonly isScratch = false,
  ) {}

  private get skew(): number {
    return this.owner === Owner.Tutti ? SKEW_BYTES : 0;
  }

  take(bytes: number): number {
    const address = this.tryTake(bytes);
    if (address !== undefined) return address;
    throw new TuttiError(
      'ERR_OUT_OF_MEMORY',
      `the heap has no room for ${bytes} bytes. It holds just under ${sizeText(this.buffer.byteLength)}, for all threads together. ` +
        (this.buffer.byteLength < 2 ** 32 - PAGE_BYTES ? '`heapBytes` or TUTTI_HEAP_BYTES sets up to 4 GiB. ' : '') +
        'Free what is no longer needed, or use plain arrays, which have no such limit.',
    );
  }

  /** Returns nothing if the heap is full. */
  tryTake(bytes: number): number | undefined {
    if (bytes > LARGEST_SMALL_BLOCK) {
      const start = this.takePages(bytes + this.skew);
      return start && start + this.skew;
    }
    const size = blockSize(bytes);
    let slabs = this.roomy.get(size);
    if (slabs === undefined) {
      slabs = [];
      this.roomy.set(size, slabs);
    }
    if (slabs.length === 0) {
      const page = this.takePages(PAGE_BYTES);
      if (page === undefined) return undefined;
      slabs.push(this.newSlab(page, size));
    }
    const { free } = slabs[slabs.length - 1];
    const address = free.pop()!;
    if (free.length === 0) slabs.pop();
    if (this.owner === Owner.User) zero(this.buffer, address, bytes);
    return address;
  }

  give(address: number, bytes: number): void {
    if (bytes > LARGEST_SMALL_BLOCK)
      return this.pages.give(address, Math.ceil((bytes + this.skew) / PAGE_BYTES), this.owner);
    const slab = this.slabOfPage.get(address >>> 16)!;
    const slabs = this.roomy.get(blockSize(bytes))!;
    if (slab.free.push(address) === 1) slabs.push(slab);
    // The last slab of a size is kept, or a loop that takes and gives one block would cut up a page each time.
    if (slab.free.length < slab.capacity || slabs.length === 1) return;
    slabs.splice(slabs.lastIndexOf(slab), 1);
    this.slabOfPage.delete(address >>> 16);
    this.pages.give(slab.address, 1, this.owner);
  }

  private newSlab(address: number, size: number): Slab {
    const capacity = PAGE_BYTES / size;
    const slab = {
      address,
      capacity,
      free: Array.from({ length: capacity }, (_, i) => address + (capacity - 1 - i) * size),
    };
    this.slabOfPage.set(address >>> 16, slab);
    return slab;
  }

  private takePages(bytes: number): number | undefined {
    return this.pages.take(Math.ceil(bytes / PAGE_BYTES), this.owner, this.isScratch);
  }
}
