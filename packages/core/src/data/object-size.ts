/** Refuses an object that is too large before it is copied, as far as that can be seen cheaply. */
import { TuttiError } from '../errors.js';
import { MAX_OBJECT_BYTES } from '../limits.js';

/**
 * How many values to visit. Bulk data mostly lies near the top of an object, and a full walk would cost as much as
 * serialising it.
 */
const MOST_VISITS = 64;

export function checkObjectSize(what: string, bytes: number): void {
  if (bytes <= MAX_OBJECT_BYTES) return;
  const message = `${what} takes at least ${bytes} bytes, past the limit of 1 GiB. Send bulk data as typed arrays.`;
  throw new TuttiError('ERR_OUT_OF_MEMORY', message);
}

/** A lower bound on an object's serialised size. It calls no getter. */
export function leastSizeOf(root: unknown): number {
  const values = [root];
  let [bytes, budget] = [0, MOST_VISITS];
  for (const value of values) {
    if (typeof value === 'string') bytes += value.length;
    else if (typeof value !== 'object' || value === null) continue;
    else if (ArrayBuffer.isView(value) || value instanceof ArrayBuffer) bytes += value.byteLength;
    else if (budget > 0) {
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
