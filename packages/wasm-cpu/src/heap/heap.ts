/** One rank's view of the WebAssembly memory: its allocators, its kernels, and the way in and out for plain arrays. */
import { platform } from '#platform';
import type { TypedArray } from '@tutti/core';
import { copyBytes, type FoldSpec, type HostMemory } from '@tutti/core/backend';
import { Arena } from './arena.js';
import { Kernels } from './kernels.js';
import { HEAP_PAGES, Owner, Pages } from './pages.js';
import { isFewWords, type Tape } from './tape.js';

/** Stands for the address of an array that is outside the heap. The page table is at 0, so no array is. */
export const OUTSIDE = 0;
/** Operands outside the heap pass through this much of it, which stays in the second-level cache. */
export const TILE_BYTES = 128 * 1024;

const MEMCPY_BYTES = 8 * 1024;

/** On some processors it is many times slower between different places in a cache line. */
const suitsMemcpy = (target: number, source: number, bytes: number): boolean =>
  platform.hasMemcpy === true && bytes >= MEMCPY_BYTES && ((target ^ source) & 63) === 0;

/** Whole from the start: untouched pages cost nothing, and growing would leave the user's arrays behind. */
export function createMemory(shared: boolean): WebAssembly.Memory {
  const memory = new WebAssembly.Memory({ initial: HEAP_PAGES, maximum: HEAP_PAGES, shared });
  new Pages(memory.buffer).format();
  return memory;
}

/** One rank's view of the WebAssembly memory, with its allocators and kernels. */
export class Heap implements HostMemory {
  readonly buffer: ArrayBufferLike;
  readonly words: Int32Array;
  readonly pages: Pages;
  readonly kernels: Kernels;
  /** For Tutti's own structures. */
  readonly arena: Arena;
  private readonly userArena: Arena;
  private tileAt = 0;
  private recent: TypedArray | undefined = undefined;
  private recentAt = OUTSIDE;
  private older: TypedArray | undefined = undefined;
  private olderAt = OUTSIDE;

  constructor(module: WebAssembly.Module, memory: WebAssembly.Memory, ranks: number) {
    this.buffer = memory.buffer;
    this.words = new Int32Array(this.buffer);
    this.pages = new Pages(this.buffer);
    this.arena = new Arena(this.buffer, this.pages, Owner.Tutti);
    this.userArena = new Arena(this.buffer, this.pages, Owner.User);
    const operands = Math.max(ranks, 2);
    this.kernels = new Kernels(module, memory, this.arena.take(Kernels.tableBytes(operands)), operands);
  }

  get tile(): number {
    return (this.tileAt ||= this.arena.take(TILE_BYTES));
  }

  view(address: number, bytes: number): Uint8Array {
    return new Uint8Array(this.buffer, address, bytes);
  }

  addressOf(array: TypedArray): number {
    // Each of an array's getters is a call, and programs pass the same input and output again and again.
    if (array === this.recent) return this.recentAt;
    if (array === this.older) return this.olderAt;
    // The offset first: asking a short plain array for its buffer makes the engine create one.
    const { byteOffset } = array;
    if (byteOffset === 0 || array.buffer !== this.buffer) return OUTSIDE;
    this.older = this.recent;
    this.olderAt = this.recentAt;
    this.recent = array;
    return (this.recentAt = byteOffset);
  }

  /** Runs `work` with its copies and kernel calls put on tape, and not made. */
  record<T>(tape: Tape, work: () => T): T {
    this.kernels.tape = tape;
    try {
      return work();
    } finally {
      this.kernels.tape = undefined;
    }
  }

  private move(target: Uint8Array, source: Uint8Array): void {
    const { tape } = this.kernels;
    if (tape === undefined) copyBytes(target, source);
    else tape.move(target, source);
  }

  /** Between addresses that are the same or do not overlap. */
  copy(target: number, source: number, bytes: number): void {
    if (target === source) return;
    const isFew = isFewWords(target, source, bytes);
    if (isFew ? this.kernels.tape !== undefined : suitsMemcpy(target, source, bytes))
      return this.move(this.view(target, bytes), this.view(source, bytes));
    if (!isFew) return this.kernels.copy(target, source, bytes);
    const { words } = this;
    for (let at = 0; at < bytes; at += 4) words[(target + at) >>> 2] = words[(source + at) >>> 2];
  }

  /** Copies part of an array, whose own address is `at`, to an address. */
  load(target: number, array: TypedArray, at: number, offset: number, bytes: number): void {
    if (at !== OUTSIDE) this.copy(target, at + offset, bytes);
    else this.move(this.view(target, bytes), new Uint8Array(array.buffer, array.byteOffset + offset, bytes));
  }

  store(source: number, array: TypedArray, at: number, offset: number, bytes: number): void {
    if (at !== OUTSIDE) this.copy(at + offset, source, bytes);
    else this.move(new Uint8Array(array.buffer, array.byteOffset + offset, bytes), this.view(source, bytes));
  }

  alloc(bytes: number): Uint8Array {
    return this.view(this.userArena.take(bytes), bytes);
  }

  free(block: Uint8Array): void {
    this.userArena.give(block.byteOffset, block.length);
  }

  borrow(bytes: number): Uint8Array {
    return this.view(this.arena.take(bytes), bytes);
  }

  giveBack(block: Uint8Array): void {
    this.arena.give(block.byteOffset, block.length);
  }

  fold(
    { dtype, op, prefixes, ranks, scales }: FoldSpec,
    sources: readonly Uint8Array[],
    targets: readonly Uint8Array[],
  ): void {
    const { kernels } = this;
    const kernel = kernels.find(dtype, op, prefixes);
    const total = targets[0].length;
    let staged = 0;
    for (let k = 0; k < sources.length; k++) if (sources[k].buffer !== this.buffer) staged++;
    // A target takes the place in the tile of a source that the kernel has read by the time it writes there.
    const step = Math.floor(TILE_BYTES / (prefixes ? sources.length : Math.max(staged, 1)) / 16) * 16;
    const { tile } = this;
    if (scales !== undefined) kernels.scales.set(scales);
    for (let offset = 0; offset < total; offset += step) {
      const bytes = Math.min(step, total - offset);
      for (let k = 0, place = 0; k < sources.length; k++) {
        const outside = staged > 0 && sources[k].buffer !== this.buffer;
        kernels.sources[k] = outside ? tile + step * (prefixes ? k : place++) : sources[k].byteOffset + offset;
        if (outside) this.load(kernels.sources[k], sources[k], OUTSIDE, offset, bytes);
      }
      for (let k = 0; k < targets.length; k++) {
        kernels.targets[k] =
          targets[k].buffer === this.buffer ? targets[k].byteOffset + offset : tile + (prefixes ? step * k : 0);
      }
      kernels.run(kernel, sources.length, targets.length, ranks, bytes);
      for (let k = 0; k < targets.length; k++) {
        if (targets[k].buffer !== this.buffer) this.store(kernels.targets[k], targets[k], OUTSIDE, offset, bytes);
      }
    }
  }
}
