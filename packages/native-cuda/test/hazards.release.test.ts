import { expect } from 'vitest';
import { onDouble } from './double/environment.js';
import { beside, runWorld } from './gpu/worlds.js';
import { CUDA_DOUBLE, testWith } from '../../../tools/conformance/harness/needs.js';

// It sleeps for ten seconds.
testWith(...CUDA_DOUBLE)('alloc gives up on a kernel whose peer stays away, and the call still finishes', async () => {
  const env = await onDouble({ DOUBLE_TRACE: 1, DOUBLE_GPU_BYTES: 4 * 2 ** 20 });
  const results = await runWorld(beside('double/hazards.js', import.meta.url), 'threads', 2, 'stuckPeer', env);
  expect(results).toEqual([{ result: ['done', 'ERR_OUT_OF_MEMORY'] }, {}]);
});
