// More ranks than cores. A rank that spins on the core which its peer needs wastes a whole time slice in each collective.
import { readFileSync } from 'node:fs';
import { describe, expect } from 'vitest';
import { testWith } from '../harness/needs.js';
import { HOST_HEAP, TCP, THREADS } from '../transports.js';

const FAULTS = new URL('../jobs/faults.js', import.meta.url);
const RANKS = 4;
const WORK = { batches: 10, calls: 200 };
/** The processor time of all ranks for one call. Unlike the time on the clock, it hardly grows with the machine's load. */
const TIME_SLICE_MS = 3;

const sum = (numbers) => numbers.reduce((a, b) => a + b);

/** The command that keeps a job to at most two of this process's cores, where the system has one. */
function onTwoCores() {
  if (process.platform !== 'linux') return [];
  const [, first, dash] = /Cpus_allowed_list:\s*(\d+)(-?)/.exec(readFileSync('/proc/self/status', 'utf8'));
  return ['taskset', '-c', dash ? `${first},${Number(first) + 1}` : first];
}

describe.each([THREADS, TCP, HOST_HEAP])('$name', (transport) => {
  testWith(...transport.needs)('more ranks than cores do not collapse', async () => {
    const outcomes = await transport.settleApart(FAULTS, RANKS, ['crowded', WORK], onTwoCores());
    expect(outcomes).toEqual(Array(RANKS).fill({ calls: WORK.batches * WORK.calls, msPerCall: expect.any(Array) }));
    const processes = transport.options.mode === 'threads' ? outcomes.slice(0, 1) : outcomes;
    const batches = processes[0].msPerCall.map((_, batch) => sum(processes.map(({ msPerCall }) => msPerCall[batch])));
    // Over TCP, compiling the code of eight threads takes about a time slice for each call of the first batches.
    expect(transport === TCP ? Math.min(...batches) : sum(batches) / batches.length).toBeLessThan(TIME_SLICE_MS);
  });
});
