import type { TypedArray } from './dtypes.js';

function getterOf<T>(name: string): (this: TypedArray) => T {
  // eslint-disable-next-line @typescript-eslint/unbound-method -- it is given its receiver at each call
  return Object.getOwnPropertyDescriptor(Object.getPrototypeOf(Int8Array.prototype), name)!.get as () => T;
}

/** Calling a typed array's getter directly takes half the time of reading its property, and as little for every class. */
export const GETTERS = {
  buffer: getterOf<ArrayBufferLike>('buffer'),
  byteOffset: getterOf<number>('byteOffset'),
  byteLength: getterOf<number>('byteLength'),
};

/**
 * An array's length, or 0 if its memory is gone. Once Node 20's optimised code has seen a resizable buffer, it reports
 * a detached array's old `length`, but its elements still read as undefined.
 */
export function lengthOf(array: TypedArray): number {
  return array[0] === undefined ? 0 : array.length;
}
