/** A pool beside Piscina and Tinypool, which take turns with it, and then a service's posts. */
import { execFileSync } from 'node:child_process';
import { launch } from '@tutti/core';
import { median, pathOf, rounded, withoutSharedHeap } from '../running.js';

const LIBRARIES = ['tutti', 'piscina', 'tinypool'];
const MEASURES = ["an empty call's round trip", 'an empty call among 10,000', '16 MiB to every thread'];

export async function compareCalls(rounds: number): Promise<object[]> {
  const times = LIBRARIES.map((): number[][] => []);
  const rates = { threads: [] as number[], processes: [] as number[] };
  for (let round = 0; round < rounds; round++) {
    for (const [i, library] of LIBRARIES.entries()) {
      const output = execFileSync(process.execPath, [pathOf('dist/calls/pool.js'), library], { encoding: 'utf8' });
      times[i].push(JSON.parse(output) as number[]);
    }
    for (const mode of ['threads', 'processes'] as const) {
      const posts = (): Promise<number[]> =>
        launch(pathOf('dist/calls/posts.js'), { ranks: 2, mode, backend: 'wasm-cpu' });
      rates[mode].push(Math.min(...(await withoutSharedHeap(posts))));
    }
  }
  const pools = MEASURES.map((measure, at) => {
    const us = times.map((all) => median(all.map((one) => one[at])));
    const named = Object.fromEntries(LIBRARIES.map((library, i) => [`${library}, us`, rounded(us[i])]));
    return { measure, ...named, speedUp: rounded(Math.min(...us.slice(1)) / us[0]) };
  });
  return [
    ...pools,
    { measure: 'posts on threads', 'a second': rounded(median(rates.threads)) },
    { measure: 'posts over TCP', 'a second': rounded(median(rates.processes)) },
  ];
}
