import { expect, test } from 'vitest';
import { measure } from './memory.shared.js';

test.each([
  ['a million small collectives', 'threads', 'collectives', { count: 1e6 }],
  ['a million small collectives under waitSync', 'threads', 'collectives', { count: 1e6, blocking: true }],
  ['100,000 small collectives', 'processes', 'collectives', { count: 1e5 }],
  ['1,000 splits and closes', 'threads', 'splits'],
  ['1,000 splits and closes', 'processes', 'splits'],
])('memory is flat over %s on %s', async (_, mode, name, argument) => {
  for (const { heap, rss } of await measure(mode, name, argument)) {
    expect(heap).toBeLessThan(1);
    // The engine's young generation may still be growing to its full size.
    expect(rss).toBeLessThan(48);
  }
});

test('2,100 open communicators that have each reduced a plain array take under 256 MiB', async () => {
  expect(Math.max(...(await measure('threads', 'dups', 2100)))).toBeLessThan(256);
});

test.each(['threads', 'processes'])('on %s, a long plain array needs less than half as much again', async (mode) => {
  const [mib, mostMib] = mode === 'threads' ? [256, 64] : [512, 256];
  expect(Math.max(...(await measure(mode, 'huge', mib * 2 ** 20)))).toBeLessThan(mostMib);
});
