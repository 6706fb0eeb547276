/** Test data that differs by rank and by index, since a constant fill hides swapped blocks. */
import type { DType } from '@tutti/core';
import { bitsOf, INTEGERS, NARROW, store } from './arithmetic.js';
import type { Elements, Value } from './values.js';

/** Data repeats after this prime, so that long expected arrays are cheap to make. */
export const PERIOD = 509;

/** A seeded source of 32 random bits. */
export function hash(...numbers: number[]): number {
  let state = 0x811c9dc5;
  for (const number of numbers) {
    state = Math.imul(state ^ number, 0x2c1b3c6d);
    state ^= state >>> 15;
  }
  return (Math.imul(state, 0x297a2d39) ^ (state >>> 13)) >>> 0;
}

const SPECIAL = [NaN, Infinity, -Infinity, 0, -0, 0, -0, 1e-42, -5e-324, 3e38, -1e308];

/**
 * `mixed` floats span several binades, so that the order of a sum shows in its bits. `wild` adds every special value.
 * `exact` values have sums that no order rounds.
 */
export type Flavour = 'mixed' | 'wild' | 'exact';

/** A rank's stored value at an index. Another `salt` gives other data. */
export function valueAt(dtype: DType, flavour: Flavour, salt: number, rank: number, index: number): Value {
  const low = hash(salt, rank, index % PERIOD);
  const high = hash(index % PERIOD, rank, salt, 1);
  if (INTEGERS.includes(dtype)) return store(dtype, (BigInt(high) << 32n) | BigInt(low));
  if (flavour === 'exact') return store(dtype, low % 4);
  if (flavour === 'wild' && NARROW.some((narrow) => narrow === dtype) && high % 2 === 0)
    return low % 2 ** bitsOf(dtype);
  if (flavour === 'wild' && high % 8 === 1) return store(dtype, SPECIAL[low % SPECIAL.length]);
  return store(dtype, (low / 2 ** 31 - 1 + high / 2 ** 63) * 2 ** ((high % 7) - 2));
}

/** Fills `count` elements from `start` with a function of the index that has the data's period. */
export function fillPeriodic(
  array: Elements & { copyWithin(target: number, start: number, end: number): unknown },
  start: number,
  count: number,
  at: (index: number) => Value,
): void {
  for (let i = 0; i < Math.min(PERIOD, count); i++) array[start + i] = at(i);
  for (let filled = PERIOD; filled < count; filled *= 2) {
    array.copyWithin(start + filled, start, start + Math.min(filled, count - filled));
  }
}
