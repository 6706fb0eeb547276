/** Times one library's pool of two threads, in a process of its own. Its argument is the library. */
import { spawn } from '@tutti/core';
import { Piscina } from 'piscina';
import { Tinypool } from 'tinypool';
import { median } from '../running.js';

const THREADS = 2;
const TASKS = new URL('./tasks.js', import.meta.url);
const SAMPLES = 9;
const [ROUND_TRIPS, AT_ONCE] = [2000, 10_000];

interface Contender {
  empty(): Promise<unknown>;
  toEveryThread(data: Float32Array): Promise<number[]>;
  close(): Promise<void>;
}

async function open(library: string): Promise<Contender> {
  if (library === 'tutti') {
    const pool = await spawn<typeof import('./tasks.js')>(TASKS, { ranks: THREADS });
    return { empty: () => pool.any.empty(), toEveryThread: (data) => pool.all.lastOf(data), close: () => pool.close() };
  }
  const options = { filename: TASKS.href, minThreads: THREADS, maxThreads: THREADS };
  const pool = library === 'piscina' ? new Piscina(options) : new Tinypool(options);
  return {
    empty: () => pool.run(undefined, { name: 'empty' }),
    // They cannot name a thread, but each idle one takes one task.
    toEveryThread: (data) =>
      Promise.all(Array.from({ length: THREADS }, () => pool.run(data, { name: 'lastOfTask' }) as Promise<number>)),
    close: () => pool.destroy(),
  };
}

/** The first samples warm up. */
async function medianMs(work: () => Promise<unknown>, samples = SAMPLES): Promise<number> {
  const times: number[] = [];
  for (let i = 0; i < samples + 3; i++) {
    const start = performance.now();
    await work();
    times.push(performance.now() - start);
  }
  return median(times.slice(3));
}

const pool = await open(process.argv[2]);
const roundTripMs = await medianMs(async () => {
  for (let i = 0; i < ROUND_TRIPS; i++) await pool.empty();
});
const manyMs = await medianMs(() => Promise.all(Array.from({ length: AT_ONCE }, () => pool.empty())));
const whole = new Float32Array(2 ** 22).fill(1);
const arrayMs = await medianMs(async () => {
  const last = ++whole[whole.length - 1];
  if ((await pool.toEveryThread(whole)).some((got) => got !== last)) throw new Error('A thread got stale data.');
}, 3 * SAMPLES);
await pool.close();
console.log(JSON.stringify([(1000 * roundTripMs) / ROUND_TRIPS, (1000 * manyMs) / AT_ONCE, 1000 * arrayMs]));
