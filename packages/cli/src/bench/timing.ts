/** A sample is the mean of a batch on the slowest rank, and the figure is the median sample, in microseconds. */
import type { Communicator } from '@tutti/core';

const SAMPLES = 7;
const SAMPLE_MS = 10;
/** The JIT needs many calls before it settles, most of all for the first size. */
export const FIRST_WARM_UP_MS = 400;
export const WARM_UP_MS = 100;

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
  // The warm-up runs for a measured time, and not for a number of calls, because calls speed up as they are compiled.
  // Every rank adds up the same times, so all stop together.
  for (let spentMs = 0; spentMs < warmUpMs;) {
    const calls = Math.ceil(SAMPLE_MS / ms);
    ms = await sample(calls);
    spentMs += calls * ms;
  }
  const samples: number[] = [];
  for (let i = 0; i < SAMPLES; i++) samples.push(await sample(Math.ceil(SAMPLE_MS / ms)));
  return 1000 * samples.sort((a, b) => a - b)[SAMPLES >> 1];
}
