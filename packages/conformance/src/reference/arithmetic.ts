/**
 * The arithmetic rules as a plain loop. It shares no code with the product: narrow floats are rounded by searching a
 * table of their values, and integers are bigints.
 */
import type { DType } from '@tutti/core';
import type { Value } from './values.js';

type Narrow = 'f16' | 'bf16' | 'f8e4m3' | 'f8e5m2';
export type PlainOp = 'sum' | 'prod' | 'min' | 'max' | 'avg' | 'and' | 'or' | 'xor';
export type OpName = PlainOp | 'preMulSum';

/** The integer dtypes. */
export const INTEGERS: readonly DType[] = ['i8', 'u8', 'i16', 'u16', 'i32', 'u32', 'i64', 'u64'];
/** The floats under 32 bits. */
export const NARROW: readonly Narrow[] = ['f16', 'bf16', 'f8e4m3', 'f8e5m2'];
/** Every dtype. */
export const DTYPES: readonly DType[] = [...INTEGERS, 'f32', 'f64', ...NARROW];

const isNarrow = (dtype: DType): dtype is Narrow => dtype in SHAPES;

/** The built-in ops of a dtype. */
export const opsOf = (dtype: DType): PlainOp[] => [
  'sum',
  'prod',
  'min',
  'max',
  ...(INTEGERS.includes(dtype) ? (['and', 'or', 'xor'] as const) : (['avg'] as const)),
];
const BITS = new Map(DTYPES.map((dtype) => [dtype, Number(/\d+/.exec(dtype))]));
/** The width of an element. */
export const bitsOf = (dtype: DType): number => BITS.get(dtype)!;

interface Limits {
  readonly infinity?: boolean;
  readonly saturates?: boolean;
}

interface Format extends Limits {
  /** The value of each code, without the sign. */
  readonly values: number[];
  /** How many of the codes are finite. */
  readonly finite: number;
  /** The sign's bit. */
  readonly sign: number;
}

function format(exponentBits: number, mantissaBits: number, { infinity, saturates }: Limits): Format {
  const bias = 2 ** (exponentBits - 1) - 1;
  const finite = (2 ** exponentBits - 1) * 2 ** mantissaBits + (infinity ? 0 : 2 ** mantissaBits - 1);
  // There is one more value than there are finite codes. It is what the next code would be worth, which shows where
  // rounding overflows.
  const values = Array.from({ length: finite + 1 }, (_, code) => {
    const exponent = Math.floor(code / 2 ** mantissaBits);
    const fraction = (code % 2 ** mantissaBits) / 2 ** mantissaBits;
    return exponent === 0 ? fraction * 2 ** (1 - bias) : (1 + fraction) * 2 ** (exponent - bias);
  });
  return { values, finite, infinity, saturates, sign: 2 ** (exponentBits + mantissaBits) };
}

const SHAPES: Record<Narrow, Parameters<typeof format>> = {
  f16: [5, 10, { infinity: true }],
  bf16: [8, 7, { infinity: true }],
  f8e4m3: [4, 3, { saturates: true }],
  f8e5m2: [5, 2, { infinity: true, saturates: true }],
};
const formats: Partial<Record<Narrow, Format>> = {};
const formatOf = (dtype: Narrow): Format => {
  formats[dtype] ??= format(...SHAPES[dtype]);
  return formats[dtype];
};

/** The number that a stored value stands for. */
export function valueOf<V extends Value>(dtype: DType, stored: V): V | number {
  if (!isNarrow(dtype)) return stored;
  const { values, finite, infinity, sign } = formatOf(dtype);
  const code = Number(stored) % sign;
  const magnitude = code < finite ? values[code] : code === finite && infinity ? Infinity : NaN;
  return stored >= sign ? -magnitude : magnitude;
}

function nearest(dtype: Narrow, value: number): number {
  const { values, finite, infinity, saturates, sign } = formatOf(dtype);
  if (Number.isNaN(value)) return sign - 1;
  const magnitude = Math.abs(value);
  let low = 0;
  let high = finite;
  while (high - low > 1) {
    const middle = (low + high) >> 1;
    if (values[middle] <= magnitude) low = middle;
    else high = middle;
  }
  const half = (values[low] + values[high]) / 2;
  let code = magnitude < half || (magnitude === half && low % 2 === 0) ? low : high;
  if (code === finite && saturates && !(infinity && magnitude === Infinity)) code--;
  return code + (value < 0 || Object.is(value, -0) ? sign : 0);
}

/** What an array of `dtype` holds for a number: rounded, or wrapped. */
export function store(dtype: DType, value: Value): Value {
  if (isNarrow(dtype)) return nearest(dtype, Number(value));
  if (!INTEGERS.includes(dtype)) return dtype === 'f32' ? Math.fround(Number(value)) : value;
  const wrapped = BigInt[dtype[0] === 'u' ? 'asUintN' : 'asIntN'](bitsOf(dtype), BigInt(value));
  return bitsOf(dtype) === 64 ? wrapped : Number(wrapped);
}

type Steps<V> = { readonly [Op in OpName]?: (a: V, b: V) => V };

/** An op that is not listed sums. */
const INTEGER_STEPS: Steps<bigint> = {
  prod: (a, b) => a * b,
  min: (a, b) => (a < b ? a : b),
  max: (a, b) => (a > b ? a : b),
  and: (a, b) => a & b,
  or: (a, b) => a | b,
  xor: (a, b) => a ^ b,
};
const FLOAT_STEPS: Steps<number> = { prod: (a, b) => a * b, min: Math.min, max: Math.max };

function identity(dtype: DType, op: OpName): Value {
  if (op !== 'min' && op !== 'max') return op === 'prod' ? 1 : op === 'and' ? -1 : 0;
  if (!INTEGERS.includes(dtype)) return op === 'min' ? Infinity : -Infinity;
  const least = dtype[0] === 'u' ? 0n : -(2n ** BigInt(bitsOf(dtype) - 1));
  return op === 'min' ? least - 1n : least;
}

/** ((x0 op x1) op x2) ... of one stored value from each rank. */
export function reduce(dtype: DType, op: OpName, inputs: readonly Value[], scalars: readonly Value[] = []): Value {
  if (inputs.length === 0) return store(dtype, identity(dtype, op));
  if (INTEGERS.includes(dtype)) {
    const step = INTEGER_STEPS[op] ?? ((a, b) => a + b);
    const terms = inputs.map((input, rank) => BigInt(input) * (op === 'preMulSum' ? BigInt(scalars[rank]) : 1n));
    return store(
      dtype,
      terms.reduce((a, b) => step(a, b)),
    );
  }
  const round = dtype === 'f64' ? Number : Math.fround;
  const step = FLOAT_STEPS[op] ?? ((a, b) => a + b);
  const terms = inputs.map((input, rank) => {
    const value = round(Number(valueOf(dtype, input)));
    return op === 'preMulSum' ? round(value * round(Number(scalars[rank]))) : value;
  });
  const total = terms.reduce((a, b) => round(step(a, b)));
  return store(dtype, op === 'avg' ? round(total / inputs.length) : total);
}

/** Bit for bit, but for the payload of a NaN. */
export function same(dtype: DType, a: Value, b: Value): boolean {
  return Object.is(valueOf(dtype, a), valueOf(dtype, b));
}
