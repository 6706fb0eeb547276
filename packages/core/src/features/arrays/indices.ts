/** Turns a user's indices into keys, which are checked and all of one width. */
import { TYPES, type ElementType, type TypedArray } from '../../data/dtypes.js';
import { invalid } from '../../errors.js';
import { TILE_LENGTH } from '../../windows/workspace.js';
import { show } from '../../wording.js';
import type { ArrayInfo } from './mover.js';

/** Returns the address of one tile's keys, or undefined if an index is bad. */
export function keysOf(
  { space, layout }: ArrayInfo,
  indices: TypedArray,
  type: ElementType,
  from: number,
  count: number,
): number | undefined {
  const { kernels, keys, wide } = space;
  const { length, isLong } = layout;
  const wanted = type.bytes === 8 ? type : isLong ? TYPES.f64 : type.bytes === 4 ? type : TYPES.i32;
  const tile = wanted.bytes === 8 ? wide : keys;
  if (wanted !== type) (tile.as(wanted) as Int32Array).set(indices.subarray(from, from + count) as Int32Array);
  const at = wanted === type ? tile.stage(indices, type, from, count) : tile.at;
  // Read as unsigned, a negative word is at least 2^31, and so past the end.
  if (wanted.bytes === 4) return kernels.checkWords(at, count, length, keys.at) ? keys.at : undefined;
  const keysAt = isLong ? wide.at : keys.at;
  return kernels.checkLong(at, count, length, wanted.kind === 'float', keysAt) ? keysAt : undefined;
}

/** Throws on the first bad index. Otherwise it returns the address of the last tile's keys. */
export function checkIndices(where: string, array: ArrayInfo, indices: TypedArray, type: ElementType): number {
  const { length } = array.layout;
  let keys: number | undefined = 0;
  for (let from = 0; from < indices.length; from += TILE_LENGTH) {
    const end = Math.min(indices.length, from + TILE_LENGTH);
    keys = keysOf(array, indices, type, from, end - from);
    if (keys !== undefined) continue;
    let at = from;
    while (at < end - 1 && indices[at] >= 0 && indices[at] < length && Number.isInteger(Number(indices[at]))) at++;
    const rule = length === 0 ? 'the array is empty' : `an index must be an integer from 0 to ${length - 1}`;
    throw invalid(`${where}: \`indices[${at}]\` is ${show(indices[at])}, but ${rule}.`);
  }
  return keys;
}

/** Makes the keys of `count` consecutive indices, and returns their address. */
export function runOfKeys({ space, layout }: ArrayInfo, first: number, count: number): number {
  const { kernels, keys, wide } = space;
  if (!layout.isLong) {
    kernels.countUp(first, count, 1, keys.at);
    return keys.at;
  }
  const indices = wide.as(TYPES.f64) as Float64Array;
  for (let i = 0; i < count; i++) indices[i] = first + i;
  kernels.checkLong(wide.at, count, layout.length, true, wide.at);
  return wide.at;
}
