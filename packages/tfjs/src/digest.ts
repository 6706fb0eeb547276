/** Digests by which ranks compare what is too long to send. They guard against accidents, not against forgery. */
import type { Values } from './tensors.js';

/** Each round is a bijection of the state, so arrays that differ in one element never have the same digest. */
export function digestOf(values: Values): number {
  const words =
    values instanceof Float32Array ? new Int32Array(values.buffer, values.byteOffset, values.length) : values;
  let state = words.length;
  for (let i = 0; i < words.length; i++) {
    state = Math.imul(state ^ words[i], 0x9e3779b1);
    state ^= state >>> 15;
  }
  return state >>> 0;
}

export const digestOfText = (text: string): number => digestOf(new TextEncoder().encode(text));
