// Exchanges in the corners that the suite cannot reach.
import { join } from 'node:path';
import { describe, expect, test } from 'vitest';
import { requires } from '../harness/needs.js';
import { scratchFolder } from '../harness/processes.js';
import { HOST_HEAP, TCP, THREADS } from '../transports.js';

const JOB = new URL('../jobs/grids.js', import.meta.url);
const SMALL_HEAP = { heapBytes: 2 ** 25 };

describe.each([THREADS, HOST_HEAP, TCP])('$name', (transport) => {
  requires(...transport.needs);

  test('a neighbour that computes holds nobody up, and still gets the cells as they were', async () => {
    const file = join(scratchFolder(), 'finished');
    expect(await transport.settle(JOB, 2, { name: 'computing', file })).toEqual([true, true]);
  });

  test('a rank that dies is named, and the survivors make a new grid', async () => {
    const outcomes = await transport.settle(JOB, 3, { name: 'dying' });
    expect(outcomes.slice(0, 2)).toEqual([
      ['ERR_PEER_LOST 2', 1],
      ['ERR_PEER_LOST 2', 0],
    ]);
  });

  if (transport !== THREADS)
    test('a paused rank is named, and when it resumes neither spoils memory nor takes wrong cells', async () => {
      expect(await transport.settle(JOB, 2, { name: 'paused' })).toEqual([['ERR_TIMEOUT 1', true], true]);
    });

  if (transport !== TCP)
    test('cells arrive whole when their sender stops lending them at any moment', async () => {
      expect(await transport.settle(JOB, 2, { name: 'racing' })).toEqual([true, true]);
    });

  test('an exchange works on a full heap', async () => {
    expect(await transport.settle(JOB, 2, { name: 'full' }, SMALL_HEAP)).toEqual([true, true]);
  });
});

test('closing a communicator frees the grids that are still open', async () => {
  expect(await THREADS.settle(JOB, 2, { name: 'unclosed' }, SMALL_HEAP)).toEqual([true, true]);
});
