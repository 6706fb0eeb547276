/** A sample is the mean of a batch on the slowest rank, and the figure is the median sample, in microseconds. */
import type { Communicator } from '@tutti/core';

const SAMPLES = 7;
const SAMPLE_MS = 10;
/** The JIT needs many calls before it settles, most of all for the first size. */
export const WARM_UP_MS = [400, 100];

/** The time of one call, in microseconds. A call that returns no promise has finished, and is not awaited. */
export async function timeOf(
  comm: Communicator,
  call: () => Promise<unknown> | undefined,
  warmUpMs: number,
): Promise<number> {
  const sample = async (calls: number): Promise<number> => {
    await comm.barrier();
    const start = performance.now();
    for (let i = 0; i < calls; i++) {
      const handle = call();
      if (handle !== undefined) await handle;
    }
    return comm.allReduce((performance.now() - start) / calls, { op: 'max' });
  };
  let ms = await sample(2);
  // Warms up until the measured time adds up: a count of calls could not be foretold, as they speed up when compiled.
  // Every rank gets the same sum, and so stops together.
  for (let spentMs = 0; spentMs < warmUpMs;) {
    const calls = Math.ceil(SAMPLE_MS / ms);
    ms = await sample(calls);
    spentMs += calls * ms;
  }
  const samples: number[] = [];
  for (let i = 0; i < SAMPLES; i++) samples.push(await sample(Math.ceil(SAMPLE_MS / ms)));
  return 1000 * samples.sort((a, b) => a - b)[SAMPLES >> 1];
}
