/** Boxes of an array's cells, and copies of them between two layouts in memory. */
import type { DType, TypedArray } from '@tutti/core';
import { copyBytes } from '@tutti/core/backend';
import { TYPES, type LocalPart } from '@tutti/core/checkpointing';

/** On each axis, the cells `start + i * step` of a whole array, for i below `shape`. Their order is row-major. */
export interface Box {
  readonly start: readonly number[];
  readonly step: readonly number[];
  readonly shape: readonly number[];
}

/** A box in memory. Its first cell is at `byteOffset`, each has `width` bytes, and `strides` count cells. */
export interface Stored extends Box {
  readonly buffer: ArrayBufferLike;
  readonly byteOffset: number;
  readonly width: number;
  readonly strides: readonly number[];
}

type Memory = Pick<Stored, 'buffer' | 'byteOffset'>;

/** A shorter run is copied by a loop, which saves making two views of it. */
const LONG_RUN_BYTES = 256;

export const widthOf = (dtype: DType): number => TYPES[dtype].bytes;

export const sum = (numbers: readonly number[]): number => numbers.reduce((total, number) => total + number, 0);

export const countOf = ({ shape }: Pick<Box, 'shape'>): number => shape.reduce((count, length) => count * length, 1);

export const rangeOf = (start: number, length: number): Box => ({ start: [start], step: [1], shape: [length] });

export const wholeOf = (shape: readonly number[]): Box => ({
  start: shape.map(() => 0),
  step: shape.map(() => 1),
  shape,
});

export const boxOf = ({ start, step, shape }: Box): Box => ({ start, step, shape });

const stridesOf = (shape: readonly number[]): number[] =>
  shape.map((_, axis) => countOf({ shape: shape.slice(axis + 1) }));

/** A box whose cells lie one after another, `skip` bytes into some memory. */
export function packed({ start, step, shape }: Box, width: number, { buffer, byteOffset }: Memory, skip = 0): Stored {
  return { start, step, shape, buffer, byteOffset: byteOffset + skip, width, strides: stridesOf(shape) };
}

export function storedOf({ array, offset, dtype, start, step, shape, strides }: LocalPart): Stored {
  const width = widthOf(dtype);
  return { start, step, shape, buffer: array.buffer, byteOffset: array.byteOffset + offset * width, width, strides };
}

/** The bytes of cells `from` up to `to` of a box, if all its cells lie one after another. */
export function bytesIn(stored: Stored, from: number, to: number): Uint8Array | undefined {
  const { buffer, byteOffset, width, shape, strides } = stored;
  if (stridesOf(shape).some((stride, axis) => shape[axis] > 1 && strides[axis] !== stride)) return undefined;
  return new Uint8Array(buffer, byteOffset + from * width, (to - from) * width);
}

/** Cells `from` up to `to` of a box, in order, as at most two boxes for each axis. */
export function boxesIn(box: Box, from: number, to: number, axis = 0): Box[] {
  if (from >= to) return [];
  const stride = countOf({ shape: box.shape.slice(axis + 1) });
  const rows = (first: number, count: number): Box => ({
    start: box.start.with(axis, box.start[axis] + first * box.step[axis]),
    step: box.step,
    shape: box.shape.with(axis, count),
  });
  const inRow = (row: number): Box[] =>
    boxesIn(rows(row, 1), Math.max(from - row * stride, 0), Math.min(to - row * stride, stride), axis + 1);
  const [first, end] = [Math.ceil(from / stride), Math.floor(to / stride)];
  if (first > end) return inRow(end);
  return [
    ...(from < first * stride ? inRow(first - 1) : []),
    ...(first < end ? [rows(first, end - first)] : []),
    ...(end * stride < to ? inRow(end) : []),
  ];
}

const gcd = (a: number, b: number): number => (b === 0 ? a : gcd(b, a % b));

/** The cells that two boxes have in common, if there are any. */
export function intersect(a: Box, b: Box): Box | undefined {
  const common = { start: [] as number[], step: [] as number[], shape: [] as number[] };
  for (let axis = 0; axis < a.shape.length; axis++) {
    const [coarse, fine] = a.step[axis] >= b.step[axis] ? [a, b] : [b, a];
    const lastOf = ({ start, step, shape }: Box): number => start[axis] + (shape[axis] - 1) * step[axis];
    const [origin, stride] = [coarse.start[axis], coarse.step[axis]];
    const step = (stride / gcd(stride, fine.step[axis])) * fine.step[axis];
    // The common cells repeat every `step`, so the first is within that of where both boxes have begun.
    let first = origin + Math.max(0, Math.ceil((fine.start[axis] - origin) / stride)) * stride;
    const last = Math.min(lastOf(a), lastOf(b));
    const limit = Math.min(last, first + step);
    while (first <= limit && (first - fine.start[axis]) % fine.step[axis] !== 0) first += stride;
    if (first > limit) return undefined;
    common.start.push(first);
    common.step.push(step);
    common.shape.push(Math.floor((last - first) / step) + 1);
  }
  return common;
}

/** How many cells after the first of `stored` the first of `box` lies in memory. */
export function offsetIn({ start, step, strides }: Stored, box: Box): number {
  return box.start.reduce((sum, first, axis) => sum + ((first - start[axis]) / step[axis]) * strides[axis], 0);
}

/** Cells are copied as integers, which keeps the bits of a NaN. One of 8 bytes is two words, as a bigint would be allocated. */
const WORDS = { 1: Uint8Array, 2: Uint16Array, 4: Int32Array, 8: Int32Array };
type Words = Uint8Array | Uint16Array | Int32Array;

/** The words from the first cell of `box` to its last, and the distance in words between its cells on each axis. */
function wordsOf(stored: Stored, box: Box): { words: Words; strides: number[] } {
  const { buffer, byteOffset, width } = stored;
  const Class = WORDS[width as keyof typeof WORDS];
  const perCell = width / Class.BYTES_PER_ELEMENT;
  const strides = box.step.map((step, axis) => (step / stored.step[axis]) * stored.strides[axis] * perCell);
  const length = strides.reduce((sum, stride, axis) => sum + (box.shape[axis] - 1) * stride, perCell);
  return { words: new Class(buffer as ArrayBuffer, byteOffset + offsetIn(stored, box) * width, length), strides };
}

/** Copies one word of each of `count` cells. */
function copyStrided(
  target: Words,
  to: number,
  toStride: number,
  source: Words,
  from: number,
  fromStride: number,
  count: number,
): void {
  for (let i = 0; i < count; i++, to += toStride, from += fromStride) target[to] = source[from];
}

const asBytes = ({ buffer, byteOffset, BYTES_PER_ELEMENT: size }: TypedArray, at: number, count: number): Uint8Array =>
  new Uint8Array(buffer, byteOffset + at * size, count * size);

/** Copies the cells of `box`, which has some, and which both `source` and `target` hold. */
export function copyCells(box: Box, source: Stored, target: Stored): void {
  const [from, to] = [wordsOf(source, box), wordsOf(target, box)];
  const size = from.words.BYTES_PER_ELEMENT;
  const { shape } = box;
  // The last axes form one run of words for as long as both layouts have no gaps in them.
  let run = source.width / size;
  let axes = shape.length;
  while (axes > 0 && (shape[axes - 1] === 1 || (from.strides[axes - 1] === run && to.strides[axes - 1] === run)))
    run *= shape[--axes];
  const copy = (axis: number, fromAt: number, toAt: number): void => {
    const [count, fromStride, toStride] = [shape[axis], from.strides[axis], to.strides[axis]];
    if (axis === axes && run * size >= LONG_RUN_BYTES)
      copyBytes(asBytes(to.words, toAt, run), asBytes(from.words, fromAt, run));
    else if (axis === axes) copyStrided(to.words, toAt, 1, from.words, fromAt, 1, run);
    else if (axis === axes - 1 && run <= 4)
      for (let i = 0; i < run; i++)
        copyStrided(to.words, toAt + i, toStride, from.words, fromAt + i, fromStride, count);
    else for (let i = 0; i < count; i++) copy(axis + 1, fromAt + i * fromStride, toAt + i * toStride);
  };
  copy(0, 0, 0);
}

/** Cells `from` up to `to` of `box`, lying one after another in some memory, as boxes there. */
export function packedRange(box: Box, from: number, to: number, width: number, memory: Memory): Stored[] {
  let skip = 0;
  return boxesIn(box, from, to).map((piece) => {
    const stored = packed(piece, width, memory, skip);
    skip += countOf(piece) * width;
    return stored;
  });
}

/** Copies cells `from` up to `to` of `source` to the start of `out`, and returns the bytes that they fill. */
export function pack(source: Stored, from: number, to: number, out: Uint8Array): Uint8Array {
  const filled = out.subarray(0, (to - from) * source.width);
  const bytes = bytesIn(source, from, to);
  if (bytes !== undefined) copyBytes(filled, bytes);
  else for (const piece of packedRange(source, from, to, source.width, out)) copyCells(piece, source, piece);
  return filled;
}

/** Copies those cells of `sources` that `target` holds. */
export function unpack(sources: readonly Stored[], target: Stored): void {
  for (const source of sources) {
    const common = intersect(source, target);
    if (common !== undefined) copyCells(common, source, target);
  }
}
