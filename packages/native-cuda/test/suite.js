// The conformance suite and the GPU's scenarios, through the real addon, on the double.
import { expect } from 'vitest';
import { onDouble } from './double/environment.js';
import { runScenarios } from './gpu/worlds.js';
import { CUDA_DOUBLE, testWith } from '../../../tools/conformance/harness/needs.js';

export const SHARED = 'within one GPU';
export const STAGED = 'staged through the host, as ranks share a GPU';
export const IPC = { DOUBLE_GPUS: 1, DOUBLE_IPC: 1, TUTTI_CUDA_SHARING: 'direct' };
/** The scenarios that spend their time in the double's interpreter, on long data or on every kernel. */
export const LONG = 'the device keeps|every dtype and op has|long data|work runs';
export const SHORT = `^GPU: (?!${LONG})`;

/** Each row is a title, a mode, a number of ranks, a pattern of scenarios, the double's settings and the transport. */
export function suiteTests(rows) {
  testWith(...CUDA_DOUBLE).each(rows)('%s: %s, %i ranks', async (_, mode, ranks, pattern, settings, transport) => {
    const { ran, details, failures } = await runScenarios(mode, ranks, pattern, await onDouble(settings));
    expect(failures.join('\n')).toBe('');
    expect(ran).toBeGreaterThan(2);
    expect(details.transport).toBe(transport);
  });
}
