/**
 * Pseudorandom numbers from integer arithmetic alone, so that every JavaScript engine draws the same ones. Saved states
 * depend on these sequences.
 */

function mix(word: number): number {
  word = Math.imul(word ^ (word >>> 16), 0x85ebca6b);
  word = Math.imul(word ^ (word >>> 13), 0xc2b2ae35);
  return word ^ (word >>> 16);
}

const GOLDEN_STEP = 0x9e3779b9 | 0;

/** The seed of the sequence that some safe integers name. */
export function streamOf(...keys: number[]): number {
  return keys.reduce((state, key) => mix(mix((state + GOLDEN_STEP) ^ key) ^ Math.floor(key / 2 ** 32)), 0);
}

/** Number `index` of a sequence, in [0, 1). */
export function uniform(stream: number, index: number): number {
  return (mix((stream + Math.imul(index, GOLDEN_STEP)) | 0) >>> 0) / 2 ** 32;
}
