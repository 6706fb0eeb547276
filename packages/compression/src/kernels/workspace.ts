/**
 * The kernels, and their memory. Arrays pass through it a tile at a time, which stays in the cache.
 * Nothing is kept there from one synchronous use to the next, so all of a thread's calls share it.
 */
import type { NarrowDType, TypedArray } from '@tutti/core';
import type { Floats } from '../compressor.js';
import { bytesOf, copyOver, orOutOfMemory, roundUp } from '../floats.js';
import { MODULE_BASE64 } from '../generated/module.js';

export type Product = 'leftFactor' | 'rightFactor' | 'addProduct' | 'subtractProduct';
type Address = number;

/** The functions of tools/kernels/compression/exports.cpp for one float. Only f32 has those of the 8-bit floats. */
export type Kernels = {
  addScaled(target: Address, source: Address, count: number, factor: number): void;
  divide(values: Address, count: number, divisor: number): void;
  scrub(values: Address, count: number): number;
  guessBar(selection: Address, sample: Address, count: number, nth: number): void;
  collect(
    selection: Address,
    values: Address,
    indices: Address,
    held: number,
    tile: Address,
    count: number,
    first: number,
  ): number;
  cut(selection: Address, values: Address, indices: Address, held: number, keep: number): void;
} & Record<`to_${NarrowDType}`, (codes: Address, values: Address, count: number) => void> &
  Record<`add_${NarrowDType}`, (target: Address, codes: Address, count: number, factor: number) => void> &
  Record<`to_q${4 | 8}`, (scales: Address, codes: Address, values: Address, blocks: number) => void> &
  Record<
    `add_q${4 | 8}`,
    (target: Address, scales: Address, codes: Address, blocks: number, factor: number) => number
  > &
  Record<
    Product,
    (
      matrix: Address,
      left: Address,
      right: Address,
      rows: number,
      columns: number,
      rank: number,
      stride: number,
    ) => void
  >;

/** The number of elements in a tile. */
export const TILE = 8192;
const PAGE_BYTES = 65_536;
const STACK_BYTES = 1024;
/**
 * Regions start on cache lines, and have a line to spare, so that a kernel may run on to the end of its last vector.
 */
const LINE_BYTES = 64;
const USUAL_BYTES = 2 ** 20;

let module: WebAssembly.Module | undefined;

export class Workspace {
  readonly bytes: Uint8Array;
  readonly start: Address;
  private readonly f32: Kernels;
  private readonly f64: Kernels;

  constructor(readonly capacity: number) {
    module ??= new WebAssembly.Module(Uint8Array.from(atob(MODULE_BASE64), (letter) => letter.charCodeAt(0)));
    const pages = 1 + Math.ceil((capacity + STACK_BYTES) / PAGE_BYTES);
    const memory = orOutOfMemory(capacity, () => new WebAssembly.Memory({ initial: pages, maximum: pages }));
    const { exports } = new WebAssembly.Instance(module, { env: { memory } });
    const named = (prefix: string): Kernels =>
      Object.fromEntries(
        Object.keys(exports)
          .filter((name) => name.startsWith(prefix))
          .map((name) => [name.slice(prefix.length), exports[name]]),
      ) as Kernels;
    this.bytes = new Uint8Array(memory.buffer);
    this.start = roundUp((exports.__heap_base as WebAssembly.Global).value as number, LINE_BYTES);
    this.f32 = named('f32_');
    this.f64 = named('f64_');
  }

  kernelsFor(values: Floats): Kernels {
    return values.BYTES_PER_ELEMENT === 8 ? this.f64 : this.f32;
  }

  view(at: Address, bytes: number): Uint8Array {
    return new Uint8Array(this.bytes.buffer, at, bytes);
  }

  load(at: Address, array: TypedArray, from = 0, count = array.length): void {
    copyOver(this.view(at, count * array.BYTES_PER_ELEMENT), bytesOf(array, from, count));
  }

  /** Loads, and fills the rest of the last `multiple` elements with zeros. */
  loadPadded(at: Address, array: TypedArray, from: number, count: number, multiple: number): void {
    const width = array.BYTES_PER_ELEMENT;
    this.load(at, array, from, count);
    if (count % multiple !== 0) this.bytes.fill(0, at + count * width, at + roundUp(count, multiple) * width);
  }

  store(at: Address, array: TypedArray, from = 0, count = array.length): void {
    copyOver(bytesOf(array, from, count), this.view(at, count * array.BYTES_PER_ELEMENT));
  }
}

let usual: Workspace | undefined;
/** A workspace above the usual size. It is held weakly, because WebAssembly memory never shrinks. */
let large: WeakRef<Workspace> | undefined;

function workspaceOf(bytes: number): Workspace {
  if (bytes <= USUAL_BYTES) {
    usual ??= new Workspace(USUAL_BYTES);
    return usual;
  }
  let space = large?.deref();
  if (space === undefined || space.capacity < bytes) {
    space = new Workspace(bytes);
    large = new WeakRef(space);
  }
  return space;
}

/** A workspace, the kernels for floats like `values`, and the addresses of regions of the given lengths in bytes. */
export function reserve(values: Floats, ...lengths: number[]): [Workspace, Kernels, ...Address[]] {
  let end = 0;
  const offsets = lengths.map((bytes) => {
    const offset = end;
    end += roundUp(bytes, LINE_BYTES) + LINE_BYTES;
    return offset;
  });
  const space = workspaceOf(end);
  return [space, space.kernelsFor(values), ...offsets.map((offset) => space.start + offset)];
}

/** Room for a tile of any array. */
export const TILE_BYTES = 8 * TILE;

export function eachTile(length: number, visit: (from: number, count: number) => void, tile = TILE): void {
  for (let from = 0; from < length; from += tile) visit(from, Math.min(tile, length - from));
}
