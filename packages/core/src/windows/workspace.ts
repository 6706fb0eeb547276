/**
 * A WebAssembly memory with the kernels on it, and the scratch through which a batch of any length passes, a tile at a
 * time. Nothing stays in the scratch across a call out of this code, so all of a rank's arrays share it.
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

/** The elements of a tile. The kernels number them in 16 bits, and one tile fits in a note. */
export const TILE = 32_768;
/** Regions start this far out of step, so that one element of each does not fall in the same set of the cache. */
const SKEW_BYTES = 320;
/** `kCacheBits` in `keys.hpp` sets it. */
const CACHE_BYTES = 2 * 4096;
export const SCRATCH_BYTES = 36 * TILE + CACHE_BYTES + 4 * MAX_RANKS + 8 * SKEW_BYTES;
/** Up to this many elements are copied by `set`, which needs no new view. */
const SHORT = 256;

/** A part of the scratch that holds a tile. */
export class Tile {
  private readonly views: (TypedArray | undefined)[] = [];

  constructor(
    private readonly buffer: ArrayBufferLike,
    readonly at: number,
  ) {}

  as(type: ElementType): TypedArray {
    return (this.views[type.id] ??= new type.Array(this.buffer, this.at, TILE));
  }

  bytes(length: number, offset = 0): Uint8Array {
    return new Uint8Array(this.buffer, this.at + offset, length);
  }

  /** The address of some elements of an array. They are copied here, unless it is in this memory already. */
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

  /** Where a kernel writes some elements of an array: in place, or else here. `deliver` must follow. */
  placeFor(array: TypedArray, from: number, count: number): number {
    return count > SHORT && array.buffer === this.buffer ? array.byteOffset + from * array.BYTES_PER_ELEMENT : this.at;
  }

  deliver(array: TypedArray, type: ElementType, from: number, count: number): void {
    if (count <= SHORT && array.constructor === type.Array)
      return (array as Int32Array).set(new type.Array(this.buffer, this.at, count) as Int32Array, from);
    if (this.placeFor(array, from, count) === this.at)
      platform.copy(bytesAt(array, from * type.bytes, count * type.bytes), this.bytes(count * type.bytes));
  }
}

export class Workspace {
  readonly buffer: ArrayBufferLike;
  readonly kernels: Kernels;
  /** These three have 4 bytes for each element. */
  readonly keys: Tile;
  readonly offsets: Tile;
  readonly places: Tile;
  /** These have 8. `long` has indices of 64 bits, and once those are keys, merged operands. */
  readonly long: Tile;
  readonly operands: Tile;
  readonly results: Tile;
  readonly cacheAt: number;
  /** A word for each rank. */
  readonly ranks: Uint32Array;
  readonly ranksAt: number;

  constructor(memory: WebAssembly.Memory, at: number) {
    const buffer = (this.buffer = memory.buffer);
    const take = (bytes: number): number => (at += bytes + SKEW_BYTES) - bytes - SKEW_BYTES;
    const tiles = [4, 4, 4, 8, 8, 8].map((width) => new Tile(buffer, take(width * TILE)));
    [this.keys, this.offsets, this.places, this.long, this.operands, this.results] = tiles;
    this.cacheAt = take(CACHE_BYTES);
    this.ranksAt = take(4 * MAX_RANKS);
    this.ranks = new Uint32Array(buffer, this.ranksAt, MAX_RANKS);
    this.kernels = kernelsOn(memory);
  }
}

/** A backend from elsewhere has none. */
export const heapOf = (link: Link): WasmHeap | undefined => internalsOf(link)?.memory.heap;

const workspaces = new WeakMap<WasmHeap, Workspace>();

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
