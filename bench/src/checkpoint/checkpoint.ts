/** Saving and loading checkpoints, beside plain sequential writes and reads by the same ranks. */
import { mkdtempSync, rmSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { launch } from '@tutti/core';
import { rounded } from '../running.js';
import type { Layout, Task, Timing } from './rank.js';

/** A step has the job's own number of ranks, and `more` beyond those. */
type Step = readonly [action: Task['action'], layout: Layout, more?: number];

/** Each list saves a field, and then loads that checkpoint. */
const SHARDED: readonly Step[] = [
  ['save', 'sharded'],
  ['load', 'sharded'],
  ['load', 'sharded', 1],
];
const CASES: readonly (readonly Step[])[] = [
  [...SHARDED, ['load cached', 'sharded']],
  [
    ['save', 'common'],
    ['load', 'common'],
  ],
  [
    ['save', 'rows'],
    ['load', 'rows', 1],
    ['load', 'columns', 1],
  ],
  [
    ['save', 'block'],
    ['load', 'cyclic', 1],
  ],
];

async function runCase(steps: readonly Step[], ranks: number, rounds: number, mebibytes: number): Promise<object[]> {
  const folder = mkdtempSync(join(tmpdir(), 'tutti-bench-'));
  const rows = [];
  try {
    for (const [action, layout, more = 0] of steps) {
      const data: Task = { action, layout, mebibytes, folder, rounds };
      const options = { ranks: ranks + more, mode: 'processes', backend: 'wasm-cpu', data } as const;
      const [{ ms, plainMs, extraBytes }] = await launch<Timing>(new URL('./rank.js', import.meta.url), options);
      rows.push({
        action,
        field: layout === steps[0][1] ? layout : `${steps[0][1]} as ${layout}`,
        MiB: mebibytes,
        ranks: options.ranks,
        ms: rounded(ms),
        'plain ms': rounded(plainMs),
        speed: rounded(plainMs / ms),
        'extra MiB': Math.ceil(extraBytes / 2 ** 20),
      });
    }
  } finally {
    rmSync(folder, { recursive: true });
  }
  return rows;
}

export async function compareCheckpoints(ranks: number, rounds: number, mebibytes: number): Promise<object[]> {
  const rows = await runCase(SHARDED, ranks, rounds, Math.ceil(mebibytes / 10));
  for (const steps of CASES) rows.push(...(await runCase(steps, ranks, rounds, mebibytes)));
  return rows;
}
