/**
 * The parts of heaps that this thread has freed and not got back. Another rank may have them by now, and a call on an old
 * array would change its data.
 */
import type { TypedArray } from './dtypes.js';
import { GETTERS } from './getters.js';

/** Blocks never share a cache line, so there is a bit for each line. Its pages cost nothing until they are written. */
const LINE_SHIFT = 6;
const HEAP_BYTES = 2 ** 32;
const { buffer: bufferOf, byteOffset: byteOffsetOf } = GETTERS;

const linesOf = new WeakMap<object, Uint8Array>();
/**
 * While a thread has freed in one heap only, as nearly all have, an array whose line is not marked there is cleared without
 * asking for its buffer.
 */
let onlyLines: Uint8Array | undefined;
let heaps = 0;

const newLines = (): Uint8Array => new Uint8Array(HEAP_BYTES / 2 ** LINE_SHIFT / 8);
const has = (lines: Uint8Array, offset: number): boolean =>
  ((lines[offset >>> 9] >> ((offset >>> LINE_SHIFT) & 7)) & 1) === 1;

function mark(lines: Uint8Array, { byteOffset, byteLength }: TypedArray, isFreed: boolean): void {
  let [line, end] = [byteOffset >>> LINE_SHIFT, Math.ceil((byteOffset + byteLength) / 2 ** LINE_SHIFT)];
  const set = (at: number): unknown =>
    isFreed ? (lines[at >> 3] |= 1 << (at & 7)) : (lines[at >> 3] &= ~(1 << (at & 7)));
  while (line < end && line % 8 !== 0) set(line++);
  while (line < end && end % 8 !== 0) set(--end);
  lines.fill(isFreed ? 0xff : 0, line / 8, end / 8);
}

const freedArrays = new WeakSet<object>();
/** A freed array is moved to a subclass, which the quick check for a common class fails, and is otherwise the same. */
const freedClasses = new WeakMap<object, object>();

export function markFreed(array: TypedArray): void {
  const Class = array.constructor as new () => object;
  if (!freedClasses.has(Class)) {
    const { prototype } = class extends Class {};
    // What is made from it, such as a copy, is of the usual class.
    Object.defineProperty(prototype.constructor, Symbol.species, { value: Class });
    freedClasses.set(Class, prototype);
  }
  freedArrays.add(array);
  if (Object.isExtensible(array)) Object.setPrototypeOf(array, freedClasses.get(Class)!);
  // An array that has a buffer to itself shares its memory with no later one.
  if (array.byteOffset === 0 || array.buffer.byteLength > HEAP_BYTES) return;
  let lines = linesOf.get(array.buffer);
  if (lines === undefined) {
    linesOf.set(array.buffer, (lines = newLines()));
    onlyLines = ++heaps === 1 ? lines : undefined;
  }
  mark(lines, array, true);
}

export function markAllocated(array: TypedArray): void {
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

/** Also true of the very array that was freed, after this thread has got its memory back. */
export function isFreed(array: TypedArray): boolean {
  return freedArrays.has(array) || (array.length > 0 && isInFreedMemory(array));
}
