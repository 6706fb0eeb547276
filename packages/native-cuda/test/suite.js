// The conformance suite and the GPU's scenarios, through the real addon, on the double.
import { expect } from 'vitest';
import { onDouble } from './double/environment.js';
import { runScenarios } from './gpu/worlds.js';
import { CUDA_DOUBLE, testWith } from '../../../tools/conformance/harness/needs.js';

export const SHARED = 'within one GPU';
const STAGED = 'staged through the host, as ranks share a GPU';
const IPC = { DOUBLE_GPUS: 1, DOUBLE_IPC: 1, TUTTI_CUDA_SHARING: 'direct' };
/** The scenarios that spend their time in the double's interpreter, on long data or on every kernel. */
export const LONG = 'the device keeps|every dtype and op has|long data|work runs';
/** The scenarios that make many calls of one kind, and that say little about how a world's ranks are placed. */
export const MANY =
  "NCCL's own|calls that are queued|by default|every algorithm|operands are|more calls than|preMulSum";
export const FEW = `^GPU: (?!${LONG}|${MANY})`;

export const otherWorlds = (pattern) => [
  ['processes', 'processes', 2, pattern, {}, 'NCCL'],
  ['NCCL 2.27 on sm_75', 'initAll', 3, pattern, { DOUBLE_NCCL_VERSION: 22703, DOUBLE_CAPABILITY: 75 }, 'NCCL'],
  ['a world of one', 'initAll', 1, pattern, {}, SHARED],
  ['ranks that share a GPU', 'threads', 3, pattern, { DOUBLE_GPUS: 1 }, SHARED],
  ['ranks that share a GPU', 'processes', 2, pattern, IPC, `${SHARED}, by CUDA IPC`],
  ['two GPUs for three ranks', 'threads', 3, pattern, { DOUBLE_GPUS: 2 }, STAGED],
];

/** Each row is a title, a mode, a number of ranks, a pattern of scenarios, the double's settings and the transport. */
export function suiteTests(rows) {
  testWith(...CUDA_DOUBLE).concurrent.each(rows)(
    '%s: %s, %i ranks',
    async (_, mode, ranks, pattern, settings, transport) => {
      const { ran, details, failures } = await runScenarios(mode, ranks, pattern, await onDouble(settings));
      expect(failures.join('\n')).toBe('');
      expect(ran).toBeGreaterThan(2);
      expect(details.transport).toBe(transport);
    },
  );
}
