/** What the atomics of windows and arrays do to one cell. */
import type { AtomicOp } from '@tutti/core';
import { store } from './arithmetic.js';
import { hash, valueAt } from './data.js';
import type { Value } from './values.js';

type FloatOp = AtomicOp<'f64'>;
export const CELL_TYPES = ['i32', 'u32', 'i64', 'u64', 'f32', 'f64'] as const;
export type CellType = (typeof CELL_TYPES)[number];

/** A plain statement of each op. */
const FLOAT_OPS: Record<FloatOp, (a: number, b: number) => number> = {
  add: (a, b) => a + b,
  sub: (a, b) => a - b,
  prod: (a, b) => a * b,
  min: Math.min,
  max: Math.max,
  swap: (_, b) => b,
};
const INTEGER_OPS: Record<AtomicOp, (a: bigint, b: bigint) => bigint> = {
  add: (a, b) => a + b,
  sub: (a, b) => a - b,
  prod: (a, b) => a * b,
  min: (a, b) => (a < b ? a : b),
  max: (a, b) => (a > b ? a : b),
  swap: (_, b) => b,
  and: (a, b) => a & b,
  or: (a, b) => a | b,
  xor: (a, b) => a ^ b,
};

export const atomicOpsOf = (dtype: CellType): AtomicOp[] =>
  Object.keys(dtype[0] === 'f' ? FLOAT_OPS : INTEGER_OPS) as AtomicOp[];

export function updated(dtype: CellType, op: AtomicOp, cell: Value, operand: Value): Value {
  if (dtype[0] !== 'f') return store(dtype, INTEGER_OPS[op](BigInt(cell), BigInt(operand)));
  return store(dtype, FLOAT_OPS[op as FloatOp](Number(cell), Number(store(dtype, operand))));
}

/** Seeded operands, whose results neither depend on their order nor settle at once on zero. */
export function operandAt(dtype: CellType, op: AtomicOp, salt: number, index: number): Value {
  const bits = hash(salt, index, 7);
  if (dtype[0] === 'f') {
    if (op === 'add' || op === 'sub') return ((bits % 64) - 30) / 4;
    if (op === 'prod') return bits % 50 === 0 ? 2 : bits % 2 === 0 ? 1 : -1;
    return valueAt(dtype, bits % 8 === 0 ? 'wild' : 'mixed', salt, 0, index);
  }
  const any = BigInt(valueAt(dtype, 'mixed', salt, 0, index));
  const bit = 1n << BigInt(bits % 64);
  return store(dtype, op === 'prod' ? any | 1n : op === 'and' ? ~bit : op === 'or' ? bit : any);
}
