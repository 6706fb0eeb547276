// Each fault must reach every handle, spare another communicator, leave shrink working, and leak nothing.
import { expect } from 'vitest';
import { onDouble } from './double/environment.js';
import { beside, runWorld } from './gpu/worlds.js';
import { CUDA_DOUBLE, testWith } from '../../../tools/conformance/harness/needs.js';

const test = testWith(...CUDA_DOUBLE);
const run = async (fault, mode, settings = {}) =>
  runWorld(beside('double/faults.js', import.meta.url), mode, 3, fault, await onDouble(settings));
const recovered = { same: true, beside: 6, after: 6 };

test("NCCL's asynchronous error reaches the handle on every rank", async () => {
  for (const result of await run('async', 'threads')) {
    const message = expect.stringMatching(/rank 1 failed in allReduce.*ncclSystemError/);
    expect(result).toEqual({ code: 'ERR_NATIVE', ranks: [1], message, ...recovered });
  }
});

test('a call that NCCL refuses closes its group and destroys its op', async () => {
  for (const result of await run('call', 'initAll')) {
    const message = expect.stringMatching(/ncclAllReduce failed with ncclInternalError.*asked to fail/);
    expect(result).toMatchObject({ code: 'ERR_NATIVE', message, ...recovered });
  }
});

test('a kernel that never ends is timed out and aborted', async () => {
  for (const result of await run('hang', 'initAll'))
    expect(result).toMatchObject({ code: 'ERR_TIMEOUT', ...recovered });
});

test('a rank that is killed while the kernels wait for it is named, and the others go on', async () => {
  const [first, killed, last] = await run('kill', 'processes');
  expect(killed.error).toMatch(/SIGKILL/);
  for (const result of [first, last]) expect(result).toMatchObject({ code: 'ERR_PEER_LOST', ranks: [1], after: 3 });
});

test("a rank's thread that ends in mid-call is named, and its NCCL communicators are aborted", async () => {
  const [first, , last] = await run('exit', 'threads', { DOUBLE_MAY_LEAK: 1 });
  for (const result of [first, last]) expect(result).toMatchObject({ code: 'ERR_PEER_LOST', ranks: [1], after: 3 });
});
