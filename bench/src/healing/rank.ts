/** A rank of the job that is killed. It takes steps until a file `stop` appears in the folder that it is given. */
import { existsSync, readdirSync } from 'node:fs';
import { join } from 'node:path';
import { setTimeout as sleep } from 'node:timers/promises';
import { getHeapStatistics } from 'node:v8';
import { isMainThread, threadId } from 'node:worker_threads';
import { digestOf, gradientOf, LENGTH } from './steps.js';

/** What a rank prints. `id` is its process's or its thread's. */
export type Report = { readonly id: number } & (
  | { readonly type: 'started' }
  | { readonly type: 'stepped'; readonly at: number; readonly rank: number; readonly ids: number[] }
  | { readonly type: 'memory'; readonly rss: number; readonly heap: number; readonly descriptors: number }
  | { readonly type: 'ended'; readonly steps: number; readonly digest: string }
);

const STEP_MS = 5;
const [folder, minRanks] = process.argv.slice(2);
const id = isMainThread ? process.pid : threadId;
const say = (report: Report): void => console.log(JSON.stringify(report));

say({ type: 'started', id });
// A thread cannot be killed from outside its process, so it ends itself when told to.
if (!isMainThread) setInterval(() => existsSync(join(folder, `kill-${id}`)) && process.exit(1), 1).unref();
const { elastic } = await import('@tutti/core');

let state = { step: 0, weights: new Float32Array(LENGTH) as Float32Array };
let measurements = 0;
await elastic(
  {
    save: () => state,
    restore(saved) {
      state = saved;
    },
    minRanks: Number(minRanks),
  },
  async (comm, commit) => {
    const ids = [...(await comm.allGather(id))];
    // The gradient comes from the heap, as a real job's would, so that a heap that is never freed shows in the memory.
    const gradient = comm.alloc('f32', 2 ** 20).fill(1);
    for (let isFirst = true; (await comm.allReduce(Number(existsSync(join(folder, 'stop'))))) === 0; isFirst = false) {
      const own = gradient.subarray(0, LENGTH);
      own.set(gradientOf(state.weights, state.step, comm.rank));
      state = { step: state.step + 1, weights: (await comm.allReduce(own)).slice() };
      await commit();
      if (isFirst) say({ type: 'stepped', id, at: Date.now(), rank: comm.rank, ids });
      await sleep(STEP_MS);
      if (!existsSync(join(folder, `measure-${id}-${measurements}`))) continue;
      measurements++;
      const descriptors = readdirSync('/proc/self/fd').length;
      say({
        type: 'memory',
        id,
        rss: process.memoryUsage.rss(),
        heap: getHeapStatistics().used_heap_size,
        descriptors,
      });
    }
  },
);
say({ type: 'ended', id, steps: state.step, digest: digestOf(state.weights) });
