// Arrays of gigabytes, and runs that are long enough to show a leak of a few bytes a call.
import { expect, test } from 'vitest';
import { jobPath, tutti } from '../harness/processes.js';
import { OVER_TCP } from '../jobs/transport.js';
import { expectFlat, measure } from './memory.shared.js';

test.each(['threads', 'processes'])('%s move a plain array of more than 4 GiB', { timeout: 300_000 }, async (mode) => {
  const { records, stderr } = await tutti(
    ['run', '-n', 2, '--mode', mode, '--backend', 'wasm-cpu', jobPath('beyond-views')],
    mode === 'processes' ? OVER_TCP : {},
  ).done;
  const inWindow = mode === 'threads' ? 'ERR_OUT_OF_MEMORY' : true;
  expect(records, stderr).toEqual([{ broadcast: true, message: true, reduce: true, inWindow }]);
});

test('a plain array of 1 GiB needs under 64 MiB more, for both threads together', async () => {
  expect(Math.max(...(await measure('threads', 'huge', 2 ** 30)))).toBeLessThan(64);
});

test('an allReduce of 2 GiB + 8 bytes over TCP is right, with under 256 MiB more for each rank', async () => {
  expect(Math.max(...(await measure('processes', 'huge', 2 ** 31 + 8)))).toBeLessThan(256);
});

test.each([
  ['a million small collectives', 'threads', { count: 1e6 }],
  ['a million small collectives under waitSync', 'threads', { count: 1e6, blocking: true }],
  ['100,000 small collectives', 'processes', { count: 1e5 }],
])('memory is flat over %s on %s', (_, mode, argument) => expectFlat(mode, 'collectives', argument));
