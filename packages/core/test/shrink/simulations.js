// `shrink`, `grow` and restarts on real communicators, over a simulated network and clock.
import { fileURLToPath } from 'node:url';
import { expect, test } from 'vitest';
import { node } from '../../../../tools/conformance/harness/processes.js';

/** How many seeds of each kind `npm test` plays. The release tests go on from there. */
export const EVERYDAY_SEEDS = 120;

/** Plays the seeds from `first` up to `end` for `shrink`, a sixth of them for `grow`, and a twentieth for restarts. */
export function simulationTests(first, end) {
  const timeout = 60_000 + 120 * (end - first);

  async function play(kind, file, divisor) {
    const [from, to] = [first, end].map((seed) => Math.ceil(seed / divisor));
    const { records, stderr } = await node([fileURLToPath(new URL(file, import.meta.url)), kind, from, to - from]).done;
    expect(stderr).toBe('');
    return { ...records[0], count: to - from };
  }

  test.each(['death', 'silence', 'partition', 'mixed'])(
    'through %s in a minority, one world keeps every healthy rank',
    { timeout },
    async (kind) => {
      const { problems, seen, count } = await play(kind, './schedules.js', 1);
      expect(problems).toEqual([]);
      expect(Math.min(seen.smaller, seen.repeated)).toBeGreaterThan(count / 4);
    },
  );

  test('through any faults and delays, there are never two worlds and no rank hangs', { timeout }, async () => {
    const { problems, seen, count } = await play('chaos', './schedules.js', 1);
    expect(problems).toEqual([]);
    expect(Math.min(seen.smaller, seen.refused)).toBeGreaterThan(count / 4);
  });

  test.each([
    ['joiners that end or stall before they are in fail no member', 'joiners', 'admitted', 'lost'],
    ['through faults in a minority while joiners join, every healthy member finishes', 'minority', 'admitted', 'lost'],
    ['a member that is cut off with the joiners as it admits them makes no second world', 'split', 'refused', 'lost'],
    [
      'through any faults while joiners join, there are never two worlds and no rank hangs',
      'chaos',
      'admitted',
      'lost',
    ],
  ])('%s', { timeout }, async (_, kind, ...expected) => {
    const { problems, seen, count } = await play(kind, './joins.js', 6);
    expect(problems).toEqual([]);
    expect(Math.min(...expected.map((name) => seen[name]))).toBeGreaterThan(count / 4);
  });

  test.each([
    ['a partition that heals in time loses no commit, though no side may have a majority', 'partition', 'returned'],
    ['a job whose ranks are all killed starts again, and says so', 'deaths', 'restarted'],
    ['replacements that are cut off from the added ranks start no second world', 'split', 'refused'],
    ['a second job at the rendezvous never merges with the first', 'second job', 'refused'],
    ['nor with one that is starting again after a partition', 'second start', 'refused'],
    ['replacements that outlive the ranks which admitted them wait for those that were cut off', 'orphans', 'returned'],
    ['through any faults under launchers, no living rank loses its commit to a second world', 'chaos', 'replaced'],
  ])('%s', { timeout }, async (_, kind, expected) => {
    const { problems, seen, count } = await play(kind, './replacements.js', 20);
    expect(problems).toEqual([]);
    expect(seen[expected]).toBeGreaterThan(count / 4);
  });
}
