/** How much of the sending of gradients `fit` hides, on two hosts that are network namespaces. */
import { randomUUID } from 'node:crypto';
import { pathOf, rounded, runAlone, TWO_HOSTS } from '../running.js';
import type { Times } from './rank.js';

/** Each model is a stack of dense layers, given by their number, their width, a rank's batch and a round's steps. */
const MODELS = [
  [12, 256, 128, 8],
  [12, 64, 512, 16],
  [12, 64, 128, 48],
];

export async function timeOverlap(rounds: number): Promise<object[]> {
  const variables = { TUTTI_TOKEN: randomUUID(), TUTTI_BACKEND: 'wasm-cpu', PINNED: '1' };
  const rows: object[] = [];
  for (const model of MODELS) {
    const command = [...TWO_HOSTS, 'each', process.execPath, pathOf('dist/training/rank.js'), ...model, rounds];
    const times = JSON.parse(await runAlone(command.map(String), variables)) as Times;
    const { sendMs, aloneMs, oneBucketMs, fitMs } = times;
    const shares = { hidden: 1 - (fitMs - aloneMs) / sendMs, saved: (oneBucketMs - fitMs) / sendMs };
    const row = { ...times, ...shares, speedUp: oneBucketMs / fitMs };
    rows.push(Object.fromEntries(Object.entries(row).map(([name, value]) => [name, rounded(value)])));
  }
  return rows;
}
