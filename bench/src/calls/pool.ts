/** Times one library's pool, in a process of its own. Its argument is the library, and it prints microseconds. */
import { setTimeout as sleep } from 'node:timers/promises';
import { open, type Contender } from './contenders.js';
import { medianMs, timeEmptyCalls } from './timing.js';

const MIX = { calls: 750, meanGapMs: 4, shortMs: 1, longMs: 100, longShare: 0.03 };

/**
 * Makes calls at seeded random moments, whether or not the earlier ones have ended, as a server's clients do. They keep the
 * threads about half busy. Returns the median and the 99th percentile of the time from a call to its answer.
 */
async function timeMix(pool: Contender): Promise<number[]> {
  let seed = 1;
  const random = (): number => {
    seed = (seed * 48_271) % (2 ** 31 - 1);
    return seed / (2 ** 31 - 1);
  };
  const calls: Promise<number>[] = [];
  let dueAt = performance.now();
  for (let i = 0; i < MIX.calls; i++) {
    dueAt -= MIX.meanGapMs * Math.log(1 - random());
    if (dueAt > performance.now()) await sleep(dueAt - performance.now());
    const start = performance.now();
    calls.push(pool.block(random() < MIX.longShare ? MIX.longMs : MIX.shortMs).then(() => performance.now() - start));
  }
  const times = (await Promise.all(calls)).sort((a, b) => a - b);
  return [0.5, 0.99].map((share) => 1000 * times[Math.floor(share * times.length)]);
}

const pool = await open(process.argv[2]);
const empty = await timeEmptyCalls(() => pool.empty());
const mix = await timeMix(pool);
let array = new Float32Array(2 ** 22).fill(1);
const copiedMs = await medianMs(async () => {
  const last = ++array[array.length - 1];
  if ((await pool.toEveryThread(array)).some((got) => got !== last)) throw new Error('A thread got stale data.');
}, 27);
const movedMs = await medianMs(async () => {
  const [sent, first] = [array, array[0]];
  array = (await pool.bounce(sent)) as typeof array;
  if (sent.length > 0 || array[0] !== first + 1) throw new Error('The array was not moved there and back.');
}, 1000);
await pool.close();
console.log(JSON.stringify([...empty, ...mix, 1000 * copiedMs, 1000 * movedMs]));
