// Ranks that share a GPU lend their buffers to rank 0. The double ends any process whose kernel touches freed memory.
import { describe, expect } from 'vitest';
import { onDouble } from './double/environment.js';
import { beside, runWorld } from './gpu/worlds.js';
import { CUDA_DOUBLE, testWith } from '../../../tools/conformance/harness/needs.js';

// These mostly sleep.
const test = testWith(...CUDA_DOUBLE).concurrent;
const SHARING = { DOUBLE_GPUS: 1, DOUBLE_TRACE: 1, DOUBLE_IPC: 1, TUTTI_CUDA_SHARING: 'direct' };
const run = async (fault, mode, settings = {}) => {
  const env = await onDouble({ ...SHARING, ...settings });
  return runWorld(beside('double/lending.js', import.meta.url), mode, 2, `${fault} ${mode}`, env);
};

test("a failed rank's handle waits for rank 0's kernel, and its memory waits for as long as that takes", async () => {
  expect(await run('abort', 'threads')).toEqual([
    { code: 'ERR_ABORTED' },
    { code: 'ERR_ABORTED', next: [7], reused: true },
  ]);
});

describe.concurrent.each(['threads', 'processes'])('among %s', (mode) => {
  const settings = mode === 'threads' ? { DOUBLE_MAY_LEAK: 1 } : { DOUBLE_IPC_OUTLIVES: 1 };

  test("rank 0's kernel finishes on the memory of a rank that has died", async () => {
    const [leader] = await run('followerDies', mode, settings);
    expect(leader).toEqual({ code: 'ERR_PEER_LOST', after: 5 });
  });

  test('a buffer is busy until the kernels of a rank 0 that has died are gone', async () => {
    const [, { early, code }] = await run('leaderDies', mode, settings);
    expect(code).toBe('ERR_PEER_LOST');
    if (mode === 'threads') expect(early).toBeUndefined();
  });
});

test("CUDA leaves a dead process's memory undefined, so by default no process maps another's", async () => {
  const [{ error }] = await run('followerDies', 'processes');
  expect(error).toMatch(/code 70/);
  const env = await onDouble({ ...SHARING, TUTTI_CUDA_SHARING: undefined });
  const results = await runWorld(beside('kill.js'), 'processes', 3, '', env);
  const recovered = { transport: expect.stringMatching(/^staged/) };
  expect(results).toEqual([recovered, { error: expect.stringMatching(/SIGKILL/) }, recovered]);
});

test('a process frees memory only once rank 0 has unmapped it', async () => {
  expect(await run('full', 'processes', { DOUBLE_GPU_BYTES: 4e6 })).toEqual([{ code: 'done' }, { code: 'done' }]);
});
