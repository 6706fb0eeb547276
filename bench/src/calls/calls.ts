/** A pool beside Piscina and Tinypool, which take turns with it, and then its streams and a service's posts. */
import { execFileSync } from 'node:child_process';
import { launch } from '@tutti/core';
import { median, pathOf, rounded, withoutSharedHeap } from '../running.js';
import type { OwnFigures } from './streams.js';

const LIBRARIES = ['tutti', 'piscina', 'tinypool'];
const MODES = ['threads', 'processes'] as const;
const MEASURES = [
  "an empty call's round trip",
  'an empty call among 10,000',
  '1 ms and 100 ms calls, median',
  '1 ms and 100 ms calls, 99th percentile',
  '16 MiB copied to every thread',
  '16 MiB moved there and back',
];

function run<Figures>(program: string, argument: string): Figures {
  const output = execFileSync(process.execPath, [pathOf(`dist/calls/${program}.js`), argument], { encoding: 'utf8' });
  return JSON.parse(output) as Figures;
}

export async function compareCalls(rounds: number): Promise<object[]> {
  const times = LIBRARIES.map((): number[][] => []);
  const own = MODES.map((): (OwnFigures & { postsPerSecond: number })[] => []);
  for (let round = 0; round < rounds; round++) {
    LIBRARIES.forEach((library, i) => times[i].push(run('pool', library)));
    for (const [i, mode] of MODES.entries()) {
      const posts = (): Promise<number[]> =>
        launch(pathOf('dist/calls/posts.js'), { ranks: 2, mode, backend: 'wasm-cpu' });
      own[i].push({
        ...run<OwnFigures>('streams', mode),
        postsPerSecond: Math.min(...(await withoutSharedHeap(posts))),
      });
    }
  }
  const pools = MEASURES.map((measure, at) => {
    const us = times.map((all) => median(all.map((one) => one[at])));
    const named = Object.fromEntries(LIBRARIES.map((library, i) => [`${library}, us`, rounded(us[i])]));
    return { measure, ...named, speedUp: rounded(Math.min(...us.slice(1)) / us[0]) };
  });
  const of = (i: number, figure: keyof (typeof own)[0][0]): number => rounded(median(own[i].map((one) => one[figure])));
  return [
    ...pools,
    { measure: `${MEASURES[0]} on processes`, 'tutti, us': of(1, 'roundTripUs') },
    { measure: `${MEASURES[1]} on processes`, 'tutti, us': of(1, 'amongManyUs') },
    ...MODES.map((mode, i) => ({
      measure: `a stream's items on ${mode}`,
      'a second': of(i, 'itemsPerSecond'),
      'MiB grown': of(i, 'grownMiB'),
    })),
    { measure: 'posts on threads', 'a second': of(0, 'postsPerSecond') },
    { measure: 'posts over TCP', 'a second': of(1, 'postsPerSecond') },
  ];
}
