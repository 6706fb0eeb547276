/** Time and memory at ten times the usual work. Each amount has a process of its own, whose peak memory is then its own. */
import { fileURLToPath } from 'node:url';
import { launch } from '@tutti/core';
import { rounded, runAlone } from '../running.js';
import { WORK } from './scaled-work.js';

const SELF = fileURLToPath(import.meta.url);
const USUAL_THREADS = 12;

interface Cost {
  readonly ms: number;
  readonly mib: number;
}

async function measure(name: string, count: number, ranks: number): Promise<Cost> {
  const start = performance.now();
  const options = { ranks, mode: 'threads', backend: 'wasm-cpu', data: { name, count } } as const;
  const [ms] = await launch<number>(new URL('./scaled-work.js', import.meta.url), options);
  return { ms: name === 'start' ? performance.now() - start : ms, mib: process.resourceUsage().maxRSS / 1024 };
}

const costOf = async (name: string, count: number, ranks: number): Promise<Cost> =>
  JSON.parse(await runAlone([process.execPath, SELF, name, String(count), String(ranks)])) as Cost;

const rowOf = (work: string, usual: number, less: Cost, more: Cost): object => ({
  work: `${usual} and ${10 * usual} ${work}`,
  lessMs: rounded(less.ms),
  moreMs: rounded(more.ms),
  timeRatio: rounded(more.ms / less.ms),
  lessMiB: rounded(less.mib),
  moreMiB: rounded(more.mib),
});

export async function scaling(ranks: number): Promise<object[]> {
  const rows: object[] = [];
  for (const [name, [, usual]] of Object.entries(WORK))
    rows.push(rowOf(name, usual, await costOf(name, usual, ranks), await costOf(name, 10 * usual, ranks)));
  const few = await costOf('start', 0, USUAL_THREADS);
  const many = await costOf('start', 0, 10 * USUAL_THREADS);
  return [...rows, rowOf('threads, started and ended', USUAL_THREADS, few, many)];
}

if (process.argv[1] === SELF) {
  const [name, count, ranks] = process.argv.slice(2);
  console.log(JSON.stringify(await measure(name, Number(count), Number(ranks))));
}
