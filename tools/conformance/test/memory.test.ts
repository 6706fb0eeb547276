import { expect, test } from 'vitest';
import { node, script } from '../harness/processes.js';
import { OVER_TCP } from '../jobs/transport.js';

/** In a process of its own, whose memory is the job's alone. */
async function measure(mode, name, argument) {
  const job = new URL('../jobs/memory.js', import.meta.url);
  const options = JSON.stringify({ ranks: 2, mode, backend: 'wasm-cpu', data: [name, argument] });
  const { records, stderr } = await node(
    [script(`console.log(JSON.stringify({ all: await tutti.launch('${job}', ${options}) }))`)],
    mode === 'processes' ? OVER_TCP : {},
  ).done;
  expect(stderr).toBe('');
  return records[0].all;
}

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

test('a plain array of 1 GiB needs under 64 MiB more, for both threads together', async () => {
  expect(Math.max(...(await measure('threads', 'huge', 2 ** 30)))).toBeLessThan(64);
});

test('an allReduce of 2 GiB + 8 bytes over TCP is right, with under 256 MiB more for each rank', async () => {
  expect(Math.max(...(await measure('processes', 'huge', 2 ** 31 + 8)))).toBeLessThan(256);
});
