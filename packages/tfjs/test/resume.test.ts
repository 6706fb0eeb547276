// A job with `accumulate`, `clipNorm` and a checkpoint is killed within a group of batches, and ends as if it had not been.
import { fileURLToPath } from 'node:url';
import { expect, test } from 'vitest';
import { scratchFolder, start, TUTTI } from '../../../tools/conformance/harness/processes.js';

const JOB = fileURLToPath(new URL('jobs/transformer.js', import.meta.url));
const run = (cwd, env, ...flags) =>
  start([process.execPath, TUTTI, 'run', '-n', 2, '--mode', 'processes', ...flags, JOB], env, { cwd }).done;

async function resultsOf(...args) {
  const { status, stderr, records } = await run(...args);
  expect([status, records.length], stderr).toEqual([0, 2]);
  return records;
}

test('a transformer that is killed resumes or heals, and ends with the same bits', { timeout: 300_000 }, async () => {
  const [undisturbed, other] = await resultsOf(scratchFolder(), {});
  expect(other).toEqual(undisturbed);
  expect([undisturbed.initialEpoch, undisturbed.updates]).toEqual([0, 24]);
  // Guessing gives a loss of ln 6, or 1.8.
  expect(undisturbed.loss).toBeLessThan(1);

  const folder = scratchFolder();
  const killed = await run(folder, { KILL: '3:2' });
  expect([killed.status === 0, killed.records]).toEqual([false, []]);
  for (const { initialEpoch, ...resumed } of await resultsOf(folder, {})) {
    expect([1, 2, 3]).toContain(initialEpoch);
    expect({ ...resumed, initialEpoch: 0 }).toEqual(undisturbed);
  }

  const healed = await resultsOf(scratchFolder(), { KILL: '3:2', KILL_RANK: '1' }, '--max-restarts', 1);
  expect(healed).toEqual(Array(2).fill({ ...undisturbed, initialEpoch: 3 }));
});
