import { expect, test } from 'vitest';
import { expectFlat, measure } from './memory.shared.js';

test.each([
  ['250,000 small collectives', 'threads', 'collectives', { count: 250_000 }],
  ['250,000 small collectives under waitSync', 'threads', 'collectives', { count: 250_000, blocking: true }],
  ['40,000 small collectives', 'processes', 'collectives', { count: 40_000 }],
  ['1,000 splits and closes', 'threads', 'splits', {}],
  ['1,000 splits and closes', 'processes', 'splits', {}],
])('memory is flat over %s on %s', (_, mode, name, argument) => expectFlat(mode, name, argument));

test('2,100 open communicators that have each reduced a plain array take under 256 MiB', async () => {
  expect(Math.max(...(await measure('threads', 'dups', 2100)))).toBeLessThan(256);
});

test.each([
  ['threads', 256, 64],
  ['processes', 512, 256],
])('on %s, an allReduce of a plain array of %i MiB is right, with under %i MiB more', async (mode, mib, mostMib) => {
  expect(Math.max(...(await measure(mode, 'huge', mib * 2 ** 20)))).toBeLessThan(mostMib);
});
