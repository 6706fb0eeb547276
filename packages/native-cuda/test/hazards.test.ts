// The ways in which the real libraries wait, crash or fail, which the double shares.
import { expect } from 'vitest';
import { onDouble } from './double/environment.js';
import { beside, runWorld } from './gpu/worlds.js';
import { CUDA_DOUBLE, testWith } from '../../../tools/conformance/harness/needs.js';
import { script, tutti } from '../../../tools/conformance/harness/processes.js';

// These mostly sleep.
const test = testWith(...CUDA_DOUBLE).concurrent;
const MIB = 2 ** 20;
const run = async (name, mode, settings = {}, ranks = 2) =>
  runWorld(beside('double/hazards.js', import.meta.url), mode, ranks, name, await onDouble(settings));

test('an NCCL that would crash at the first call on a dup is refused', async () => {
  for (const { error } of await run('dup', 'threads', { DOUBLE_NCCL_VERSION: 22501 }))
    expect(error).toMatch(/ERR_NO_BACKEND[^]*NCCL is 2.25.1, but 2.27.0 or later is needed/);
});

test.each([
  ['lateDestroy', {}],
  ['lateAbort', { DOUBLE_ABORT_WAITS: 1 }],
])('close resolves, and the process ends, while NCCL waits for a peer: %s', async (name, settings) => {
  expect(await run(name, 'processes', { DOUBLE_MAY_LEAK: 1, ...settings })).toEqual([{}, { peerEnded: true }]);
});

test.each([
  ['reuse', { DOUBLE_GPU_BYTES: 300 * MIB }, ['done', 'done', 'done']],
  ['otherSize', { DOUBLE_GPU_BYTES: 4 * MIB }, ['done', 'done', 'ERR_OUT_OF_MEMORY']],
  ['pinned', { TUTTI_HEAP_BYTES: 32 * MIB }, ['done', 'done', 'done']],
])("memory that was given back while NCCL's kernel waits can be had again: %s", async (name, settings, result) => {
  expect(await run(name, 'threads', { DOUBLE_TRACE: 1, ...settings })).toEqual([{ result }, {}]);
});

test('so can memory that was disposed behind a long queue of device calls', async () => {
  expect(await run('longQueue', 'initAll', { DOUBLE_GPU_BYTES: 4 * MIB }, 1)).toEqual([{ result: 'done' }]);
});

test("where cgroups hide the other ranks' GPUs, the error names Slurm's flags", async () => {
  const message = expect.stringMatching(/invalid device ordinal.*--gpus-per-node.*--gres-flags=allow-task-sharing/);
  expect(await run('firstCall', 'processes', { DOUBLE_CGROUPS: 1 })).toEqual(
    Array(2).fill({ code: 'ERR_NATIVE', message }),
  );
});

test('ranks agree on an order of launches only while one of them has another communicator', async () => {
  expect(await run('ordering', 'threads')).toEqual(Array(2).fill({ alone: 1, beside: 3, aloneAgain: 1 }));
});

const WHERE = `
  const comm = await tutti.init();
  console.log(JSON.stringify([comm.backend, new Set(await comm.allGatherObject(process.pid)).size]));
  await comm.close();`;

testWith(...CUDA_DOUBLE).each([
  ['auto, with a GPU for each rank', [], 2, ['cuda', 2]],
  ['auto, with threads asked for', ['--mode', 'threads'], 2, ['cuda', 1]],
  ['auto, with too few GPUs', [], 1, ['wasm-cpu', 1]],
  ['another backend', ['--backend', 'wasm-cpu'], 2, ['wasm-cpu', 1]],
])('tutti run starts processes where NCCL will join the ranks: %s', async (_, flags, gpus, wanted) => {
  const { stdout } = await tutti(['run', '-n', 2, ...flags, script(WHERE)], await onDouble({ DOUBLE_GPUS: gpus })).done;
  expect(stdout.trim().split('\n').map(JSON.parse)).toEqual([wanted, wanted]);
});
