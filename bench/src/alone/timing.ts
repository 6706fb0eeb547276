import type { Communicator } from '@tutti/core';
import { median } from '../running.js';

/** The median time of `run` on the slowest rank, in milliseconds, after as many runs again to warm up. */
export async function timeOf(comm: Communicator, samples: number, run: () => unknown): Promise<number> {
  const times: number[] = [];
  for (let i = 0; i < 2 * samples; i++) {
    await comm.barrier();
    const start = performance.now();
    await run();
    times.push(await comm.allReduce(performance.now() - start, { op: 'max' }));
  }
  return median(times.slice(samples));
}
