/**
 * Detects use after `free`, by tracking the parts of heaps that this thread has freed and not allocated again. Another
 * rank may have them by now, and a call on an old array would change that rank's data.
 */
import type { TypedArray } from './dtypes.js';
import { GETTERS } from './getters.js';

/**
 * A heap's freed memory is a bitmap with a bit for each cache line, as blocks never share a line. The bitmap's pages
 * cost nothing until they are written.
 */
const LINE_SHIFT = 6;
const HEAP_BYTES = 2 ** 32;
const { buffer: bufferOf, byteOffset: byteOffsetOf } = GETTERS;

const linesOf = new WeakMap<object, Uint8Array>();
/**
 * The only bitmap, for as long as this thread has freed memory in just one heap, as nearly all threads do. An array
 * whose offset is not marked in it then passes without the cost of reading its `buffer`.
 */
let onlyLines: Uint8Array | undefined;
let heaps = 0;

const newLines = (): Uint8Array => new Uint8Array(HEAP_BYTES / 2 ** LINE_SHIFT / 8);
const has = (lines: Uint8Array, offset: number): boolean =>
  ((lines[offset >>> 9] >> ((offset >>> LINE_SHIFT) & 7)) & 1) === 1;

function mark(lines: Uint8Array, { byteOffset, byteLength }: TypedArray, isFreed: boolean): void {
  let line = byteOffset >>> LINE_SHIFT;
  let end = Math.ceil((byteOffset + byteLength) / 2 ** LINE_SHIFT);
  const set = (at: number): void => {
    if (isFreed) lines[at >> 3] |= 1 << (at & 7);
    else lines[at >> 3] &= ~(1 << (at & 7));
  };
  // The bits at either end are set one by one, and the whole bytes between them at once.
  while (line < end && line % 8 !== 0) set(line++);
  while (line < end && end % 8 !== 0) set(--end);
  lines.fill(isFreed ? 0xff : 0, line / 8, end / 8);
}

const freedArrays = new WeakSet<object>();
/**
 * A freed array gets a subclass as its prototype. It behaves as before, but fails the fast check of `typeOfArray`, so
 * the slow check sees it and ordinary arrays pay nothing.
 */
const freedClasses = new WeakMap<object, object>();

/** Each is told of every array that is freed. They are for what keeps a user's arrays between calls. */
export const freeListeners = new Set<(freed: TypedArray) => void>();

export function markFreed(array: TypedArray): void {
  for (const listener of freeListeners) listener(array);
  const Class = array.constructor as new () => object;
  if (!freedClasses.has(Class)) {
    const { prototype } = class extends Class {};
    // Arrays made from a freed one, as by `slice`, get the original class.
    Object.defineProperty(prototype.constructor, Symbol.species, { value: Class });
    freedClasses.set(Class, prototype);
  }
  freedArrays.add(array);
  if (Object.isExtensible(array)) Object.setPrototypeOf(array, freedClasses.get(Class)!);
  // An array that has a buffer to itself shares its memory with no later one.
  if (array.byteOffset === 0 || array.buffer.byteLength > HEAP_BYTES) return;
  let lines = linesOf.get(array.buffer);
  if (lines === undefined) {
    lines = newLines();
    linesOf.set(array.buffer, lines);
    heaps++;
    onlyLines = heaps === 1 ? lines : undefined;
  }
  mark(lines, array, true);
}

const heapBuffers = new WeakSet<object>();

/** Whether a buffer is one that Tutti has handed out parts of, as by `alloc` or a window, and so is not the user's own. */
export const isHeap = (buffer: ArrayBufferLike): boolean => heapBuffers.has(buffer);

export function markAllocated(array: TypedArray): void {
  heapBuffers.add(array.buffer);
  const lines = linesOf.get(array.buffer);
  if (lines !== undefined) mark(lines, array, false);
}

/** Whether an array starts in freed memory, as a subarray of a freed one does. */
export function isInFreedMemory(array: TypedArray): boolean {
  if (heaps === 0) return false;
  const offset = byteOffsetOf.call(array);
  if (offset === 0 || (onlyLines !== undefined && !has(onlyLines, offset))) return false;
  const lines = linesOf.get(bufferOf.call(array));
  return lines !== undefined && has(lines, offset);
}

/** As `isInFreedMemory`, but stays true of the array given to `free` after its memory has been allocated again. */
export function isFreed(array: TypedArray): boolean {
  return freedArrays.has(array) || (array.length > 0 && isInFreedMemory(array));
}
