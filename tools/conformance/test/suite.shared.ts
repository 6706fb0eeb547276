// Which scenarios of the conformance suite run on which worlds.
import { SCENARIO_NAMES } from '@tutti/conformance/suite';
import { beforeAll, describe, expect } from 'vitest';
import { testWith } from '../harness/needs.js';
import { HOST_HEAP, ONE_THREAD, TCP, THREADS, UCX_NO_HEAP, UCX_TCP } from '../transports.js';

const JOB = new URL('../jobs/scenarios.js', import.meta.url);

/** The scenarios whose names start with one of these. A start that matches none is an error, so no renaming shortens a list. */
export function scenarios(...starts) {
  const unused = starts.filter((start) => !SCENARIO_NAMES.some((name) => name.startsWith(start)));
  if (unused.length > 0) throw new Error(`No scenario starts with ${JSON.stringify(unused)}.`);
  return SCENARIO_NAMES.filter((name) => starts.some((start) => name.startsWith(start)));
}

export const without = (names, leftOut) => names.filter((name) => !leftOut.includes(name));

export const ALL = SCENARIO_NAMES;

/** These go through every dtype, algorithm or length, or sleep, and take half of the suite's time. */
export const SWEEPS = scenarios(
  'every dtype with every op',
  'each algorithm',
  'empty, short and prime lengths',
  'lengths around each threshold',
  'every collective, dtype and op',
  'short batches of every op',
  'long batches from all ranks',
  'a flood of short messages',
  'random programs',
  'a timeout names',
  "a timeout's clock",
);
export const WITHOUT_SWEEPS = without(ALL, SWEEPS);

/** Past 16 ranks, agreement is routed, connections are lazy and the selection changes. */
const ROUTED = scenarios(
  'allGatherV',
  'any source',
  'a ring of sendRecv',
  'short sends finish',
  'a message outlasts',
  'split',
  'shrink',
  'ranks that dis',
  'abort',
  'a timeout names',
  'win.all',
  'one rank wins',
  'a custom op that throws',
  'a custom op, buckets',
  'a device reduces',
);
const LAID_OUT = scenarios('variable', 'numbers, messages', 'an array is laid', 'short batches');
export const IN_A_LARGE_WORLD = [...ROUTED, ...LAID_OUT, ...scenarios('empty')];

/**
 * Each is a transport, a size, the scenarios of `npm test`, and all that the world gets by the end of `test:release`.
 * The sweeps run at least once on the heap, on TCP and on UCX.
 */
export const WORLDS = [
  [THREADS, 1, ALL, ALL],
  [THREADS, 2, ALL, ALL],
  [THREADS, 3, ALL, ALL],
  [THREADS, 5, [...IN_A_LARGE_WORLD, ...scenarios('a bf16 sum', 'a custom op folds', 'reproducible: false')], ALL],
  [THREADS, 19, [...ROUTED, ...LAID_OUT], IN_A_LARGE_WORLD],
  [TCP, 2, [], ALL],
  [TCP, 3, ALL, ALL],
  [TCP, 19, ROUTED, IN_A_LARGE_WORLD],
  [HOST_HEAP, 3, WITHOUT_SWEEPS, ALL],
  [UCX_TCP, 2, WITHOUT_SWEEPS, ALL],
  [UCX_NO_HEAP, 2, ALL, ALL],
  [ONE_THREAD, 3, WITHOUT_SWEEPS, ALL],
];

/** One world runs all the scenarios, and each is then reported as a test. */
export function suiteTests(transport, ranks, names) {
  if (names.length === 0) return;
  describe(`${transport.name}, ${ranks} ranks`, () => {
    let complaints;
    beforeAll(async () => {
      complaints = await transport.run(JOB, ranks, names);
    }, 400_000);

    testWith(...transport.needs).each(names)('%s', (name) => {
      expect(complaints.map((ofRank) => ofRank[name])).toEqual(Array(ranks).fill(undefined));
    });
  });
}
