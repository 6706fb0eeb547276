/** Refuses an object that is too large before it is copied, as far as that can be seen cheaply. */
import { TuttiError } from '../errors.js';
import { MAX_OBJECT_BYTES } from '../limits.js';
import { isHeap } from './freed.js';

/**
 * How many values to visit. Bulk data mostly lies near the top of an object, and a full walk would cost as much as
 * serialising it.
 */
const MAX_VISITS = 64;
/** Only a few values are visited, so arrays shorter than this add too little to be worth counting. */
const LONG_BYTES = 2 ** 20;

export function checkObjectSize(what: string, bytes: number): void {
  if (bytes <= MAX_OBJECT_BYTES) return;
  const message = `${what} takes at least ${bytes} bytes, past the limit of 1 GiB. Send bulk data as typed arrays.`;
  throw new TuttiError('ERR_OUT_OF_MEMORY', message);
}

/** A lower bound on an object's serialised size. It calls no getter. */
export function leastSizeOf(root: unknown): number {
  const values = [root];
  let bytes = 0;
  let budget = MAX_VISITS;
  // Views of one buffer may overlap, and shared memory may not be copied at all. So only a buffer's longest view counts.
  let longest: Map<ArrayBufferLike, number> | undefined;
  for (const value of values) {
    if (typeof value === 'string') bytes += value.length;
    else if (typeof value !== 'object' || value === null) continue;
    else if (ArrayBuffer.isView(value) || value instanceof ArrayBuffer) {
      if (value.byteLength < LONG_BYTES) continue;
      const buffer = value instanceof ArrayBuffer ? value : value.buffer;
      if (!(buffer instanceof ArrayBuffer || isHeap(buffer))) continue;
      longest ??= new Map<ArrayBufferLike, number>();
      const before = longest.get(buffer) ?? 0;
      longest.set(buffer, Math.max(before, value.byteLength));
      bytes += Math.max(0, value.byteLength - before);
    } else if (budget > 0) {
      for (const member of membersOf(value)) {
        // An object that appears twice is written once.
        if (typeof member === 'string' || (typeof member === 'object' && !values.includes(member))) values.push(member);
        if (--budget === 0) break;
      }
    }
  }
  return bytes;
}

function* membersOf(value: object): Iterable<unknown> {
  if (value instanceof Map || value instanceof Set) yield* value.values() as Iterable<unknown>;
  else
    for (const key of Array.isArray(value) ? value.keys() : Object.keys(value))
      yield Object.getOwnPropertyDescriptor(value, key)?.value;
}
