// `shrink`, `grow` and restarts on real communicators, over a simulated network and clock. TUTTI_TEST_SCHEDULES sets the seeds of each kind.
import { fileURLToPath } from 'node:url';
import { expect, test } from 'vitest';
import { newestOf } from '../../dist/features/elastic/commits.js';
import { node } from '../../../../tools/conformance/harness/processes.js';

const COUNT = Number(process.env.TUTTI_TEST_SCHEDULES ?? 600);

async function play(kind, file = './schedules.js', count = COUNT) {
  const { records, stderr } = await node([fileURLToPath(new URL(file, import.meta.url)), kind, 0, count]).done;
  expect(stderr).toBe('');
  return records[0];
}

test.each(['death', 'silence', 'partition', 'mixed'])(
  'through %s in a minority, one world keeps every healthy rank',
  { timeout: 120 * COUNT },
  async (kind) => {
    const { problems, seen } = await play(kind);
    expect(problems).toEqual([]);
    expect(Math.min(seen.smaller, seen.repeated)).toBeGreaterThan(COUNT / 4);
  },
);

test(
  'through any faults and delays, there are never two worlds and no rank hangs',
  { timeout: 120 * COUNT },
  async () => {
    const { problems, seen } = await play('chaos');
    expect(problems).toEqual([]);
    expect(Math.min(seen.smaller, seen.refused)).toBeGreaterThan(COUNT / 4);
  },
);

const JOINS = COUNT / 6;

test.each([
  ['joiners that end or stall before they are in fail no member', 'joiners', 'admitted', 'lost'],
  ['through faults in a minority while joiners join, every healthy member finishes', 'minority', 'admitted', 'lost'],
  ['a member that is cut off with the joiners as it admits them makes no second world', 'split', 'refused', 'lost'],
  ['through any faults while joiners join, there are never two worlds and no rank hangs', 'chaos', 'admitted', 'lost'],
])('%s', { timeout: 120 * COUNT }, async (_, kind, ...expected) => {
  const { problems, seen } = await play(kind, './joins.js', JOINS);
  expect(problems).toEqual([]);
  expect(Math.min(...expected.map((name) => seen[name]))).toBeGreaterThan(JOINS / 4);
});

const RESTARTS = COUNT / 20;

test.each([
  ['a partition that heals in time loses no commit, though no side may have a majority', 'partition', 'returned'],
  ['a job whose ranks are all killed starts again, and says so', 'deaths', 'restarted'],
  ['replacements that are cut off from the added ranks start no second world', 'split', 'refused'],
  ['a second job at the rendezvous never merges with the first', 'second job', 'refused'],
  ['nor with one that is meeting again after a partition', 'second start', 'refused'],
  ['replacements that outlive the ranks which admitted them wait for those that were cut off', 'orphans', 'returned'],
  ['through any faults under launchers, no living rank loses its commit to a second world', 'chaos', 'replaced'],
])('%s', { timeout: 120 * COUNT }, async (_, kind, expected) => {
  const { problems, seen } = await play(kind, './replacements.js', RESTARTS);
  expect(problems).toEqual([]);
  expect(seen[expected]).toBeGreaterThan(RESTARTS / 4);
});

test('a commit that only a rank which was cut off has made gives way to those of the ranks that went on', () => {
  const cutOff = { term: 1, number: 8, isCurrent: false };
  expect(newestOf([cutOff, { term: 3, number: 8, isCurrent: false }])).toBe(1);
  expect(newestOf([cutOff, { term: 2, number: 7, isCurrent: false }])).toBe(1);
  expect(newestOf([cutOff, { term: 1, number: 7, isCurrent: true }])).toBe(1);
  expect(newestOf([{ term: 1, number: 7, isCurrent: false }, cutOff])).toBe(1);
});
