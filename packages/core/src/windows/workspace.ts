/**
 * A WebAssembly memory with the kernels on it, and scratch through which a batch of any length passes. A batch is cut
 * into tiles, which are runs short enough for the scratch. Nothing is kept in the scratch while other code runs, so all
 * of a rank's arrays share it.
 */
import { platform } from '#platform';
import type { Link } from '../backend/link.js';
import type { WasmHeap } from '../backend/parts.js';
import { internalsOf } from '../transport/internals.js';
import { bytesAt } from '../data/bytes.js';
import type { ElementType, TypedArray } from '../data/dtypes.js';
import type { TuttiError } from '../errors.js';
import { MAX_RANKS } from '../limits.js';
import { kernelsOn, type Kernels } from './kernels.js';

/** The most elements in a tile. The kernels number them in 16 bits, and one tile must fit in a note. */
export const TILE_LENGTH = 32_768;
/**
 * The gap between the scratch's regions, which keeps their elements of the same index in different sets of the cache.
 */
const SKEW_BYTES = 320;
/** `kCacheBits` in `keys.hpp` sets it. */
const CACHE_BYTES = 2 * 4096;
export const SCRATCH_BYTES = 36 * TILE_LENGTH + CACHE_BYTES + 4 * MAX_RANKS + 8 * SKEW_BYTES;
/** Up to this many elements are copied by `set`, which needs no new view. */
const SHORT = 256;

/** A part of the scratch that holds a tile. */
export class TileBuffer {
  private readonly views: (TypedArray | undefined)[] = [];

  constructor(
    private readonly buffer: ArrayBufferLike,
    readonly at: number,
  ) {}

  as(type: ElementType): TypedArray {
    this.views[type.id] ??= new type.Array(this.buffer, this.at, TILE_LENGTH);
    return this.views[type.id]!;
  }

  bytes(length: number, offset = 0): Uint8Array {
    return new Uint8Array(this.buffer, this.at + offset, length);
  }

  /**
   * Returns an address at which the kernels can read some elements of an array. They are copied here, unless the array
   * is already in this memory.
   */
  stage(array: TypedArray, type: ElementType, from: number, count: number): number {
    if (count <= SHORT && count === array.length && array.constructor === type.Array) {
      (this.as(type) as Int32Array).set(array as Int32Array);
      return this.at;
    }
    return array.buffer === this.buffer ? array.byteOffset + from * type.bytes : this.copyIn(array, from, count);
  }

  copyIn(array: TypedArray, from: number, count: number): number {
    const width = array.BYTES_PER_ELEMENT;
    platform.copy(this.bytes(count * width), bytesAt(array, from * width, count * width));
    return this.at;
  }

  /**
   * Returns an address at which a kernel can write some elements of an array: in the array itself if it is in this
   * memory, and otherwise here. `copyOut` must follow.
   */
  outputAddress(array: TypedArray, from: number, count: number): number {
    return count > SHORT && array.buffer === this.buffer ? array.byteOffset + from * array.BYTES_PER_ELEMENT : this.at;
  }

  copyOut(array: TypedArray, type: ElementType, from: number, count: number): void {
    if (count <= SHORT && array.constructor === type.Array)
      return (array as Int32Array).set(new type.Array(this.buffer, this.at, count) as Int32Array, from);
    if (this.outputAddress(array, from, count) === this.at)
      platform.copy(bytesAt(array, from * type.bytes, count * type.bytes), this.bytes(count * type.bytes));
  }
}

export class Workspace {
  readonly buffer: ArrayBufferLike;
  readonly kernels: Kernels;
  /** `keys`, `offsets` and `positions` have 4 bytes for each element. */
  readonly keys: TileBuffer;
  readonly offsets: TileBuffer;
  readonly positions: TileBuffer;
  /** `wide`, `operands` and `results` have 8. `wide` holds 64-bit indices, and is then reused for merged operands. */
  readonly wide: TileBuffer;
  readonly operands: TileBuffer;
  readonly results: TileBuffer;
  readonly cacheAt: number;
  /** A word for each rank. */
  readonly ranks: Uint32Array;
  readonly ranksAt: number;

  constructor(memory: WebAssembly.Memory, at: number) {
    const { buffer } = memory;
    this.buffer = buffer;
    const take = (bytes: number): number => {
      const start = at;
      at += bytes + SKEW_BYTES;
      return start;
    };
    const tiles = [4, 4, 4, 8, 8, 8].map((width) => new TileBuffer(buffer, take(width * TILE_LENGTH)));
    [this.keys, this.offsets, this.positions, this.wide, this.operands, this.results] = tiles;
    this.cacheAt = take(CACHE_BYTES);
    this.ranksAt = take(4 * MAX_RANKS);
    this.ranks = new Uint32Array(buffer, this.ranksAt, MAX_RANKS);
    this.kernels = kernelsOn(memory);
  }
}

/** The link's WebAssembly heap. A third party's backend has none. */
export const heapOf = (link: Link): WasmHeap | undefined => internalsOf(link)?.memory.heap;

const workspaces = new WeakMap<WasmHeap, Workspace>();

/** Runs an allocation, and returns undefined if it throws `ERR_OUT_OF_MEMORY`. */
export function unlessFull<T>(take: () => T): T | undefined {
  try {
    return take();
  } catch (error) {
    if ((error as TuttiError).code === 'ERR_OUT_OF_MEMORY') return undefined;
    throw error;
  }
}

/** The scratch is taken on first use, and lasts as long as the heap. There is none while the heap has no room for it. */
export function workspaceIn(heap: WasmHeap): Workspace | undefined {
  let workspace = workspaces.get(heap);
  if (workspace !== undefined) return workspace;
  const block = unlessFull(() => heap.keep(SCRATCH_BYTES));
  if (block === undefined) return undefined;
  workspace = new Workspace(heap.memory, block.byteOffset);
  workspaces.set(heap, workspace);
  return workspace;
}
