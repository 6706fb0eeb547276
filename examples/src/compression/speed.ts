/** A lone rank, so that a call is all compressing and decompressing. */
import { allReduceCompressed, topK } from '@tutti/compression';
import type { Communicator } from '@tutti/core';
import { seeded } from '../mnist/digits.js';

const LENGTH = 2 ** 22;
const ROUNDS = 41;

/** Median milliseconds. The contenders take turns, each on a gradient that was just written. */
export default async function time(comm: Communicator): Promise<Record<string, number>> {
  const random = seeded(1);
  const values = Float32Array.from({ length: LENGTH }, () => (random() - 0.5) * 100 ** random());
  const gradient = values.slice();
  const copy = values.slice();
  const residual = new Float32Array(LENGTH);
  const compressor = topK({ ratio: 0.01 });
  const contenders = Object.entries({
    copy: () => Promise.resolve(copy.set(gradient)),
    'topK at 1%': () => allReduceCompressed(comm, gradient, { compressor, residual: null }),
    'topK at 1%, with a residual': () => allReduceCompressed(comm, gradient, { compressor, residual }),
  });
  const times = contenders.map((): number[] => []);
  for (let round = 0; round < ROUNDS; round++) {
    for (const [i, [, run]] of contenders.entries()) {
      gradient.set(values);
      const start = performance.now();
      await run();
      times[i].push(performance.now() - start);
    }
  }
  return Object.fromEntries(contenders.map(([name], i) => [name, times[i].sort((a, b) => a - b)[ROUNDS >> 1]]));
}
