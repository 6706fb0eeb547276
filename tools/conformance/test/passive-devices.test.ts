import { expect } from 'vitest';
import { testWith } from '../harness/needs.js';
import { TCP, THREADS } from '../transports.js';

const JOB = new URL('../jobs/passive-devices.js', import.meta.url);

testWith().each([THREADS, TCP])('a device without reductions meets arrays, on $name', async ({ run }) => {
  expect(await run(JOB, 3)).toEqual([0, 1, 2]);
});
