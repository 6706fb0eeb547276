/** C's numbers. Those of 64 bits come back as bigints, and go in as bigints or as numbers that are exact. */
import type { Word } from './addon.js';
import type { NumberType } from './table.js';

const RANGES = Object.fromEntries(
  [8n, 16n, 32n, 64n].flatMap((bits) => [
    [`i${bits}`, [-(1n << (bits - 1n)), (1n << (bits - 1n)) - 1n]],
    [`u${bits}`, [0n, (1n << bits) - 1n]],
  ]),
) as Record<NumberType, [bigint, bigint]>;

/** Returns nothing if the value fits the type, and otherwise a description of the values that do. */
export function expectedInstead(type: NumberType, value: unknown): string | undefined {
  if (type[0] === 'f') return typeof value === 'number' ? undefined : 'a number';
  const [least, most] = RANGES[type];
  const exact = typeof value === 'bigint' || Number.isSafeInteger(value);
  if (exact && (value as Word) >= least && (value as Word) <= most) return undefined;
  return `an integer from ${least} to ${most}${type.endsWith('64') ? ', as a bigint past 2^53' : ''}`;
}

export function writeNumber(view: DataView, at: number, type: NumberType, value: Word): void {
  if (type === 'f32') view.setFloat32(at, Number(value), true);
  else if (type === 'f64') view.setFloat64(at, Number(value), true);
  else if (type.endsWith('64')) view.setBigUint64(at, BigInt(value), true);
  else if (type.endsWith('32')) view.setUint32(at, Number(value), true);
  else if (type.endsWith('16')) view.setUint16(at, Number(value), true);
  else view.setUint8(at, Number(value));
}

const READERS: Record<NumberType, (view: DataView, at: number) => Word> = {
  i8: (view, at) => view.getInt8(at),
  u8: (view, at) => view.getUint8(at),
  i16: (view, at) => view.getInt16(at, true),
  u16: (view, at) => view.getUint16(at, true),
  i32: (view, at) => view.getInt32(at, true),
  u32: (view, at) => view.getUint32(at, true),
  i64: (view, at) => view.getBigInt64(at, true),
  u64: (view, at) => view.getBigUint64(at, true),
  f32: (view, at) => view.getFloat32(at, true),
  f64: (view, at) => view.getFloat64(at, true),
};

export function readNumber(view: DataView, at: number, type: NumberType): Word {
  return READERS[type](view, at);
}

/** Turns an address into a number if that is exact, which is how the addon returns addresses. */
export function compactAddress(address: bigint): Word {
  return address <= Number.MAX_SAFE_INTEGER ? Number(address) : address;
}
