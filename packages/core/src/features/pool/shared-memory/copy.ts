import { platform } from '#platform';

/** Below this length, a loop costs less than making the two views that a copy needs. */
const SHORT_BYTES = 64;

export function copyRange(target: Uint8Array, to: number, source: Uint8Array, from: number, length: number): void {
  if (length < SHORT_BYTES) for (let i = 0; i < length; i++) target[to + i] = source[from + i];
  else platform.copy(target.subarray(to, to + length), source.subarray(from, from + length));
}
