/** Plain arrays, and a fold that is a plain loop. */
import { decode, encode, TuttiError } from '@tutti/core';
import type { FoldSpec, HostMemory } from '@tutti/core/backend';

type Value = number | bigint;
type Values = { [index: number]: Value; readonly length: number; readonly buffer: ArrayBufferLike };

const NARROW = ['f16', 'bf16', 'f8e4m3', 'f8e5m2'] as const;
const CLASSES: Record<string, new (buffer: ArrayBuffer) => Values> = {
  i8: Int8Array,
  u8: Uint8Array,
  i16: Int16Array,
  u16: Uint16Array,
  i32: Int32Array,
  u32: Uint32Array,
  i64: BigInt64Array,
  u64: BigUint64Array,
  f32: Float32Array,
  f64: Float64Array,
};

/** Bigints go through these too. Storing the result in its array wraps or rounds it. */
const STEPS: Record<string, (a: number, b: number) => number> = {
  sum: (a, b) => a + b,
  prod: (a, b) => a * b,
  min: (a, b) => (typeof a === 'bigint' ? (a < b ? a : b) : Math.min(a, b)),
  max: (a, b) => (typeof a === 'bigint' ? (a > b ? a : b) : Math.max(a, b)),
  and: (a, b) => a & b,
  or: (a, b) => a | b,
  xor: (a, b) => a ^ b,
};

function fold(spec: FoldSpec, sources: readonly Uint8Array[], targets: readonly Uint8Array[]): void {
  const narrow = NARROW.find((dtype) => dtype === spec.dtype);
  const Class = CLASSES[narrow ? 'f32' : spec.dtype];
  const times = /^[iu]32$/.test(spec.dtype) ? Math.imul : STEPS.prod;
  const step = spec.op === 'prod' ? times : (STEPS[spec.op] ?? STEPS.sum);
  const apply = (left: Values, op: typeof step, right: (i: number) => Value): void => {
    for (let i = 0; i < left.length; i++) left[i] = op(left[i] as number, right(i) as number);
  };
  const terms = sources.map((source, k) => {
    const copy = new Uint8Array(source);
    const values: Values = narrow
      ? decode(narrow, narrow.endsWith('16') ? new Uint16Array(copy.buffer) : copy)
      : new Class(copy.buffer);
    if (spec.op === 'preMulSum') {
      const scalar = new Class(spec.scales!.slice(8 * k, 8 * k + 8).buffer)[0];
      apply(values, times, () => scalar);
    }
    return values;
  });
  const total = terms[0];
  const bytes = (): Uint8Array => new Uint8Array((narrow ? encode(narrow, total as Float32Array) : total).buffer);
  terms.forEach((term, k) => {
    if (k > 0) apply(total, step, (i) => term[i]);
    if (spec.prefixes) targets[k]?.set(bytes());
  });
  if (spec.prefixes) return;
  if (spec.op === 'avg') for (let i = 0; i < total.length; i++) total[i] = (total[i] as number) / spec.ranks;
  for (const target of targets) target.set(bytes());
}

export function allocate(bytes: number): Uint8Array {
  if (bytes > 2 ** 31) throw new TuttiError('ERR_OUT_OF_MEMORY', `no room for ${bytes} bytes.`);
  return new Uint8Array(bytes);
}

export const memory: HostMemory = { alloc: allocate, free() {}, borrow: allocate, giveBack() {}, fold };
