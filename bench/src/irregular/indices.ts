/** The seeded data of the irregular benchmarks. peers/mpi_irregular.c makes the same. */
import type { Communicator } from '@tutti/core';

export function mix(word: number): number {
  let x = Math.imul(word ^ (word >>> 16), 0x7feb352d);
  x = Math.imul(x ^ (x >>> 15), 0x846ca68b);
  return (x ^ (x >>> 16)) >>> 0;
}

export function fillUniform(indices: Uint32Array, rank: number, total: number): void {
  for (let i = 0, seed = mix(rank + 1) | 0; i < indices.length; i++) indices[i] = mix((i + seed) | 0) % total;
}

/** About Zipf's law: the nth commonest index has a share in proportion to 1 / n. The common ones lie anywhere. */
export function fillSkewed(indices: Uint32Array, rank: number, total: number): void {
  for (let i = 0, seed = mix(rank + 1) | 0; i < indices.length; i++) {
    const bits = mix((i + seed) | 0);
    indices[i] = mix(bits >>> (8 + (mix(bits | 0) % 24))) % total;
  }
}

/** A checksum that depends on every value, its index and its rank. */
export async function checksum(comm: Communicator, values: Uint32Array): Promise<number> {
  let sum = 0;
  for (let i = 0, seed = mix(comm.rank + 1) | 0; i < values.length; i++)
    sum = (sum + Math.imul(values[i], mix((i + seed) | 0) | 1)) | 0;
  return (await comm.allReduce(Uint32Array.of(sum)))[0];
}

/** The milliseconds from one barrier to the next, on the slowest rank. */
export async function timePass(comm: Communicator, pass: () => Promise<unknown>): Promise<number> {
  await comm.barrier();
  const start = performance.now();
  await pass();
  await comm.barrier();
  return comm.allReduce(performance.now() - start, { op: 'max' });
}
