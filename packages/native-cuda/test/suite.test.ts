// The conformance suite and the GPU's scenarios, through the real addon, on the double.
import { expect } from 'vitest';
import { onDouble } from './double/environment.js';
import { runScenarios } from './gpu/worlds.js';
import { CUDA_DOUBLE, testWith } from '../../../tools/conformance/harness/needs.js';

const test = testWith(...CUDA_DOUBLE);
const STAGED = 'staged through the host, as ranks share a GPU';
const SHARED = 'within one GPU';
const IPC = { DOUBLE_GPUS: 1, DOUBLE_IPC: 1, TUTTI_CUDA_SHARING: 'direct' };
const SHORT = '^GPU: (?!the device keeps|every dtype and op has|long data|work runs)';
const WORLDS = [
  ['every scenario', 'threads', 3, '', {}, 'NCCL'],
  ['processes', 'processes', 2, SHORT, {}, 'NCCL'],
  [
    'NCCL 2.18 on sm_75, from one thread',
    'initAll',
    4,
    SHORT,
    { DOUBLE_NCCL_VERSION: 21803, DOUBLE_CAPABILITY: 75 },
    'NCCL',
  ],
  ['a world of one', 'initAll', 1, SHORT, {}, SHARED],
  ['ranks that share a GPU', 'threads', 3, '^GPU: (?!the device keeps|long data)', { DOUBLE_GPUS: 1 }, SHARED],
  ['ranks that share a GPU', 'processes', 2, SHORT, IPC, `${SHARED}, by CUDA IPC`],
  ['two GPUs for three ranks', 'threads', 3, SHORT, { DOUBLE_GPUS: 2 }, STAGED],
];

if (process.env.TUTTI_TEST_CUDA_SWEEP) {
  for (const mode of ['threads', 'processes', 'initAll']) {
    for (const ranks of [2, 5, 8]) WORLDS.push(['sweep', mode, ranks, '', { DOUBLE_NCCL_VERSION: 22703 }, 'NCCL']);
  }
}

test.each(WORLDS)('%s: %s, %i ranks', { timeout: 400_000 }, async (_, mode, ranks, pattern, settings, transport) => {
  const { ran, details, failures } = await runScenarios(mode, ranks, pattern, await onDouble(settings));
  expect(failures.join('\n')).toBe('');
  expect(ran).toBeGreaterThan(10);
  expect(details.transport).toBe(transport);
});
