/** The benchmark's data, and the plain loop that its results are checked against. */
import { decode, encode, type DType, type TypedArray } from '@tutti/core';
import type { Origin } from './collectives.js';

const NARROW = ['f16', 'bf16', 'f8e4m3', 'f8e5m2'] as const;
/** The data repeats after this many elements: a prime, so that a block in the wrong place shows. */
const PERIOD = 251;

type Value = number | bigint;
const isNarrow = (dtype: DType): dtype is (typeof NARROW)[number] => (NARROW as readonly string[]).includes(dtype);
const isFloat = (dtype: DType): boolean => dtype.includes('f');

/** A rank's input at an index: an integer from 1 to 7, which every dtype holds exactly. */
function inputAt(rank: number, index: number): number {
  return 1 + ((Math.imul((index % PERIOD) + 1 + 7919 * rank, 0x9e3779b1) >>> 16) % 7);
}

/** A value as an array of the dtype holds it. */
function stored(dtype: DType, value: Value): Value {
  if (isNarrow(dtype)) return encode(dtype, [value as number])[0];
  if (isFloat(dtype)) return value;
  const bits = Number(dtype.slice(1));
  const wrapped = dtype.startsWith('u') ? BigInt.asUintN(bits, BigInt(value)) : BigInt.asIntN(bits, BigInt(value));
  return bits === 64 ? wrapped : Number(wrapped);
}

export function fillInput(array: TypedArray, dtype: DType, rank: number): void {
  for (let i = 0; i < Math.min(PERIOD, array.length); i++) array[i] = stored(dtype, inputAt(rank, i));
  for (let filled = PERIOD; filled < array.length; filled *= 2) array.copyWithin(filled, 0, filled);
}

function reduce(dtype: DType, op: string, values: number[]): Value {
  if (op === 'min' || op === 'max') return Math[op](...values);
  if (isFloat(dtype)) {
    const round = dtype === 'f64' ? Number : Math.fround;
    const total = values.reduce((a, b) => round(op === 'prod' ? a * b : a + b));
    return op === 'avg' ? round(total / values.length) : total;
  }
  const step = (a: bigint, b: bigint): bigint =>
    op === 'prod' ? a * b : op === 'and' ? a & b : op === 'or' ? a | b : op === 'xor' ? a ^ b : a + b;
  return values.map(BigInt).reduce(step);
}

/** Whether a float is near enough. Folding in another order may differ by one unit in the last place for each rank. */
function isClose(dtype: DType, got: Value, wanted: Value, ranks: number): boolean {
  if (!isFloat(dtype)) return false;
  if (isNarrow(dtype)) return Math.abs(Number(got) - Number(wanted)) <= ranks && !Number.isNaN(decodeOne(dtype, got));
  return Math.abs(Number(got) / Number(wanted) - 1) <= ranks * (dtype === 'f32' ? 2 ** -23 : Number.EPSILON);
}

function decodeOne(dtype: (typeof NARROW)[number], bits: Value): number {
  return decode(dtype, encode(dtype, [0]).fill(Number(bits)))[0];
}

/** Counts the elements of `out` that differ from a plain loop's. Unless `exact`, floats may differ by rounding. */
export function countWrong(
  out: TypedArray,
  dtype: DType,
  op: string,
  exact: boolean,
  originOf: (index: number) => Origin,
): number {
  const known = new Map<number, Value>();
  let wrong = 0;
  for (let i = 0; i < out.length; i++) {
    const [first, end, index] = originOf(i);
    const key = first * PERIOD + (index % PERIOD);
    let wanted = known.get(key);
    if (wanted === undefined) {
      const values = Array.from({ length: end - first }, (_, k) => inputAt(first + k, index));
      wanted = stored(dtype, reduce(dtype, op, values));
      known.set(key, wanted);
    }
    if (out[i] !== wanted && (exact || !isClose(dtype, out[i], wanted, end - first))) wrong++;
  }
  return wrong;
}
