/** Reduces one array to one element, in an order that depends only on its length, so every backend gets the same bits. */
import type { FoldSpec, HostMemory } from '../../backend/link.js';
import { bytesOf } from '../../data/arrays.js';
import { bytesAt } from '../../data/bytes.js';
import { TYPES, type ElementType, type NarrowDType, type TypedArray } from '../../data/dtypes.js';
import { decode } from '../../data/narrow-floats.js';
import type { Custom } from '../../data/ops/custom-op.js';
import type { KernelOp } from '../../data/ops/reduction.js';

/** The number of running totals. Element i is added to total i % LANES, and the totals are then folded by halves. */
const LANES = 4096;

/** Narrow floats accumulate in f32, as in the collectives. */
export const accumulatorOf = (type: ElementType): ElementType => (type.kind === 'narrow' ? TYPES.f32 : type);

/** Reduces an array, which must not be empty. Returns the bytes of one element of the accumulator's type. */
export function foldAll(memory: HostMemory, op: KernelOp, type: ElementType, array: TypedArray): Uint8Array {
  const { name, bytes: width } = accumulatorOf(type);
  const spec: FoldSpec = { dtype: name, op, prefixes: false, ranks: 1, scales: undefined };
  const piece = (from: number): Uint8Array => {
    const elements = array.subarray(from, from + LANES);
    return bytesOf(type.kind === 'narrow' ? decode(type.name as NarrowDType, elements as Uint8Array) : elements);
  };
  const first = piece(0);
  const totals = memory.borrow(first.length);
  const add = (more: Uint8Array): void => {
    const target = totals.subarray(0, more.length);
    memory.fold(spec, [target, more], [target]);
  };
  totals.set(first);
  for (let from = LANES; from < array.length; from += LANES) add(piece(from));
  for (let left = totals.length / width; left > 1; left = Math.ceil(left / 2))
    add(totals.subarray(Math.ceil(left / 2) * width, left * width));
  const total = totals.slice(0, width);
  memory.giveBack(totals);
  return total;
}

/**
 * As `foldAll`, for a user's op, which need not commute. Neighbours are folded in pairs, then those results in pairs,
 * and so on.
 */
export function foldInOrder(op: Custom, type: ElementType, array: TypedArray): Uint8Array {
  const width = type.bytes;
  if (array.length > LANES) {
    const totals = new type.Array(Math.ceil(array.length / LANES));
    for (let i = 0; i < totals.length; i++)
      bytesAt(totals, i * width, width).set(foldInOrder(op, type, array.subarray(i * LANES, (i + 1) * LANES)));
    return foldInOrder(op, type, totals);
  }
  const left = new Uint8Array(bytesOf(array));
  const right = new Uint8Array(array.byteLength);
  for (let count = array.length; count > 1; count = Math.ceil(count / 2)) {
    for (let i = 1; i < count; i++) {
      const side = i % 2 === 0 ? left : right;
      for (let byte = 0; byte < width; byte++) side[(i >> 1) * width + byte] = left[i * width + byte];
    }
    const pairs = left.subarray(0, (count >> 1) * width);
    op.fold(type.Array, [pairs, right.subarray(0, pairs.length)], [pairs], false);
  }
  return left.slice(0, width);
}
