// `shrink` on real communicators, over a simulated network and clock. TUTTI_TEST_SCHEDULES sets the seeds of each kind.
import { fileURLToPath } from 'node:url';
import { expect, test } from 'vitest';
import { node } from '../../../../tools/conformance/harness/processes.js';

const COUNT = Number(process.env.TUTTI_TEST_SCHEDULES ?? 600);

async function play(kind) {
  const { records, stderr } = await node([fileURLToPath(new URL('./schedules.js', import.meta.url)), kind, 0, COUNT])
    .done;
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
