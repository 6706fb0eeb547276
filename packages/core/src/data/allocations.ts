/** The arrays that `alloc` gave out. They are known by identity, so a second `free` cannot take another array's memory. */
import { checkCount } from '../checks.js';
import { invalid } from '../errors.js';
import { show } from '../wording.js';
import { checkFree } from './claims.js';
import { checkDType, type TypedArray } from './dtypes.js';
import { markAllocated, markFreed } from './freed.js';

/** The part of a link's `HostMemory` that serves the user. */
interface Allocator {
  alloc(bytes: number): Uint8Array;
  free(block: Uint8Array): void;
}

const live = new WeakMap<object, { memory: Allocator; block: Uint8Array }>();

export function allocate(where: string, memory: Allocator, dtype: unknown, length: unknown): TypedArray {
  const type = checkDType(where, dtype);
  const count = checkCount(where, 'length', length);
  const block = memory.alloc(count * type.bytes);
  const array = new type.Array(block.buffer, block.byteOffset, count);
  markAllocated(array);
  live.set(array, { memory, block });
  return array;
}

export function free(where: string, array: unknown): void {
  const allocation = live.get(array as object);
  if (allocation === undefined) {
    throw invalid(
      `${where}: \`array\` must be one that alloc returned on this rank and that is not yet freed, but is ${show(array)}. ` +
        'A subarray or a copy cannot be freed.',
    );
  }
  checkFree(where, array as TypedArray, true);
  live.delete(array as object);
  markFreed(array as TypedArray);
  allocation.memory.free(allocation.block);
}
