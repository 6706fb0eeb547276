// `tutti status` on a large job.
import { describe, expect } from 'vitest';
import { testWith } from '../harness/needs.js';
import { HOST_HEAP, THREADS } from '../transports.js';
import { statusComesTo, watched } from './status.shared.js';

describe.each([THREADS, HOST_HEAP])('$name', (transport) => {
  testWith(...transport.needs).each([
    ['late', 'slow'],
    ['loop', 'absent'],
  ])('it finds the one rank of 128 that is %s', async (how, why) => {
    const { pid } = await watched(transport, 128, [how, 77]);
    await statusComesTo({ ranks: Array(128).fill({ pid: expect.any(Number) }), holdUp: { ranks: [77], why } }, [pid]);
  });
});
