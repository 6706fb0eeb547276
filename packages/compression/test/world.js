// Ranks in this thread, and their data.
import { allReduceCompressed, cast, none, powerSgd, quantize, randomK, topK } from '@tutti/compression';
import { hash } from '@tutti/conformance/internal';
import { initAll } from '@tutti/core';

export async function onRanks(size, main) {
  const comms = await initAll(size, { backend: 'wasm-cpu', timeoutMs: 20_000 });
  try {
    return await Promise.all(comms.map(main));
  } finally {
    await Promise.all(comms.map((comm) => (comm.abort(), comm.close())));
  }
}

/** Spans several binades, and differs by step, rank and index. */
export const gradientOf = (length, rank, step = 0) =>
  Array.from({ length }, (_, i) => {
    const draw = hash(step, rank, i);
    return Math.fround((draw / 2 ** 31 - 1) * 2 ** ((draw % 7) - 4));
  });

export const MAKERS = {
  none: () => none(),
  topK: () => topK({ ratio: 0.05 }),
  'topK, dense': () => topK({ ratio: 0.8 }),
  randomK: () => randomK({ ratio: 0.1, seed: 3 }),
  'randomK, most': () => randomK({ ratio: 0.9 }),
  f16: () => cast('f16'),
  bf16: () => cast('bf16'),
  '8 bits': () => quantize({ bits: 8 }),
  '4 bits': () => quantize({ bits: 4 }),
  powerSgd: (shape) => powerSgd({ rank: 2, shape }),
};
export const EVERY = Object.entries(MAKERS).map(([name, make]) => ({ name, make }));

/** One call on each rank's input, from a residual of zeros. */
export function reduceOnce(inputs, make, { Floats = Float32Array, op } = {}) {
  return onRanks(inputs.length, async (comm) => {
    const [result, residual] = [Floats.from(inputs[comm.rank]), new Floats(inputs[0].length)];
    await allReduceCompressed(comm, result, { compressor: make(), residual, op });
    return { result, residual };
  });
}

export const farthest = (a, b) => a.reduce((most, value, i) => Math.max(most, Math.abs(value - b[i])), 0);

/** The first index at which two long arrays differ, or -1. */
export const firstDifference = (a, b) =>
  a.length === b.length ? a.findIndex((value, i) => !Object.is(value, b[i])) : Math.min(a.length, b.length);
