/** The `out` of a call whose result has a length that nobody knows beforehand. The result is its filled start. */
import { typeOfArray } from '../data/arrays.js';
import type { ElementType, TypedArray } from '../data/dtypes.js';
import { invalid } from '../errors.js';
import { arrayOf } from './arguments.js';

export function checkRoom(where: string, name: string, value: unknown, type: ElementType, dtype: unknown): TypedArray {
  const room = arrayOf(where, name, value);
  const own = typeOfArray(where, name, room, dtype);
  if (own !== type)
    throw invalid(`${where}: \`${name}\` must hold ${type.name}, as the data does, but holds ${own.name}.`);
  return room;
}

/** The first `length` elements of `room`, or nothing if it has too few. */
export function startOf(room: TypedArray | undefined, length: number): TypedArray | undefined {
  return room !== undefined && room.length >= length ? room.subarray(0, length) : undefined;
}
