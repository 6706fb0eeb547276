/** A choice of an array's cells, and copying between two such choices in JavaScript, which reaches any array. */
import { platform } from '#platform';
import { bytesAt } from '../../data/bytes.js';
import type { TypedArray } from '../../data/dtypes.js';

/** A box within a row-major array. All three count cells, and the last stride is 1. */
export interface Box {
  readonly start: number;
  readonly counts: readonly number[];
  readonly strides: readonly number[];
}

/** The cells of a box, or else those at `indices`. In that case the box is a run of as many cells from 0. */
export interface Cells extends Box {
  readonly array: TypedArray;
  readonly indices?: Uint32Array;
}

/** A copy between cells of the same width and `counts`. At most one side has `indices`, and the other is then a run. */
export interface Copy {
  readonly to: Cells;
  readonly from: Cells;
}

/** One loop of a box's copy. Its steps count cells. */
export interface Loop {
  readonly count: number;
  readonly toStep: number;
  readonly fromStep: number;
}

/** The classes in which cells are copied, by their width. Floats go as integers, so that a NaN keeps its bits. */
const BITS = { 1: Uint8Array, 2: Uint16Array, 4: Int32Array, 8: BigInt64Array } as const;
/** A run of at least this many bytes is worth the two views that a copy of memory needs. */
const LONG_RUN_BYTES = 256;

export const product = (numbers: readonly number[]): number => numbers.reduce((all, one) => all * one, 1);
export const cellCount = ({ counts }: Pick<Box, 'counts'>): number => product(counts);
export const byteCount = (cells: Cells): number => cellCount(cells) * cells.array.BYTES_PER_ELEMENT;

/** The strides of a row-major array of these lengths. */
export const stridesOf = (counts: readonly number[]): number[] =>
  counts.map((_, axis) => product(counts.slice(axis + 1)));

export const runOf = (array: TypedArray, start: number, count: number): Cells => ({
  array,
  start,
  counts: [count],
  strides: [1],
});

/** A view of `length` cells of `width` bytes, in the class in which they are copied. */
export function bitsIn(buffer: ArrayBufferLike, byteOffset: number, length: number, width: number): TypedArray {
  return new BITS[width as keyof typeof BITS](buffer as ArrayBuffer, byteOffset, length);
}

/** The longest run of cells that is adjacent in both boxes, and the loops around it, the innermost first. */
export function loopsOf(to: Box, from: Box): { run: number; loops: Loop[] } {
  const loops: Loop[] = [{ count: 1, toStep: 1, fromStep: 1 }];
  for (let axis = to.counts.length - 1; axis >= 0; axis--) {
    const [count, toStep, fromStep] = [to.counts[axis], to.strides[axis], from.strides[axis]];
    if (count === 1) continue;
    const inner = loops.at(-1)!;
    const continuesInner = toStep === inner.count * inner.toStep && fromStep === inner.count * inner.fromStep;
    if (continuesInner) loops[loops.length - 1] = { ...inner, count: inner.count * count };
    else loops.push({ count, toStep, fromStep });
  }
  return { run: loops[0].count, loops: loops.slice(1) };
}

function gather(to: Int32Array, start: number, from: Int32Array, indices: Uint32Array): void {
  for (let i = 0; i < indices.length; i++) to[start + i] = from[indices[i]];
}

function scatter(to: Int32Array, indices: Uint32Array, from: Int32Array, start: number): void {
  for (let i = 0; i < indices.length; i++) to[indices[i]] = from[start + i];
}

/** Prepares a copy, and returns the function that makes it. */
export function copierInJavaScript({ to, from }: Copy): () => void {
  const width = to.array.BYTES_PER_ELEMENT;
  const [target, source] = [to.array, from.array].map(
    (array) => bitsIn(array.buffer, array.byteOffset, array.length, width) as Int32Array,
  );
  if (from.indices !== undefined) return () => gather(target, to.start, source, from.indices!);
  if (to.indices !== undefined) return () => scatter(target, to.indices!, source, from.start);
  const { run, loops } = loopsOf(to, from);
  const bytes = run * width;
  const copyLoop = (depth: number, toAt: number, fromAt: number): void => {
    if (depth >= 0) {
      const { count, toStep, fromStep } = loops[depth];
      for (let i = 0; i < count; i++) copyLoop(depth - 1, toAt + i * toStep, fromAt + i * fromStep);
    } else if (bytes >= LONG_RUN_BYTES) {
      platform.copy(bytesAt(target, toAt * width, bytes), bytesAt(source, fromAt * width, bytes));
    } else {
      for (let i = 0; i < run; i++) target[toAt + i] = source[fromAt + i];
    }
  };
  return () => copyLoop(loops.length - 1, to.start, from.start);
}
