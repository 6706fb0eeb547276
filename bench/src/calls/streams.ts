/** Times what only Tutti's pool has, in a process of its own. Its argument is the mode. */
import { spawnTutti } from './contenders.js';
import { medianMs, timeEmptyCalls } from './timing.js';

export interface OwnFigures {
  readonly itemsPerSecond: number;
  /** The calling process's highest resident memory during the streams, above what it had before them. */
  readonly grownMiB: number;
  readonly roundTripUs: number;
  readonly amongManyUs: number;
}

const mode = process.argv[2] as 'threads' | 'processes';
const items = mode === 'threads' ? 300_000 : 30_000;
const pool = await spawnTutti(mode);
const before = process.memoryUsage.rss();
const streamMs = await medianMs(async () => {
  let next = 0;
  for await (const { id } of pool.any.hits(items)) if (id === next) next++;
  if (next !== items) throw new Error('The items are not those that were sent.');
}, 5);
const grownMiB = (1024 * process.resourceUsage().maxRSS - before) / 2 ** 20;
const [roundTripUs, amongManyUs] = await timeEmptyCalls(() => pool.any.empty());
await pool.close();
const figures: OwnFigures = { itemsPerSecond: (1000 * items) / streamMs, grownMiB, roundTripUs, amongManyUs };
console.log(JSON.stringify(figures));
