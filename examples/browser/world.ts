// What the page, which is rank 0, and the workers must agree on.
import type { Communicator } from '@tutti/core';

export const WIDTH = 384;
export const HEIGHT = 192;
export const STEPS_PER_FRAME = 24;

/** The first row of a worker's strip. */
export const firstRow = (worker: number, workers: number): number => Math.floor((worker * HEIGHT) / workers);

/** How many pixels each rank gives to the picture. The page has none. */
export const pixelCounts = (ranks: number): number[] =>
  Array.from({ length: ranks }, (_, rank) =>
    rank === 0 ? 0 : WIDTH * (firstRow(rank, ranks - 1) - firstRow(rank - 1, ranks - 1)),
  );

/** Times a long allreduce, and gives its bytes a second. */
export async function measureBandwidth(comm: Communicator): Promise<number> {
  const data = comm.alloc('f32', 2 ** 20);
  let best = Infinity;
  for (let round = 0; round < 6; round++) {
    await comm.barrier();
    const start = performance.now();
    await comm.allReduce(data);
    best = Math.min(best, performance.now() - start);
  }
  comm.free(data);
  return data.byteLength / (best / 1000);
}
