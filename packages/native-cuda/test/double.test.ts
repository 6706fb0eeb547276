// The other tests mean something only if the double objects to what it says it does.
import { expect } from 'vitest';
import { onDouble } from './double/environment.js';
import { runScript } from './double/script.js';
import { CUDA_DOUBLE, testWith } from '../../../tools/conformance/harness/needs.js';

const test = testWith(...CUDA_DOUBLE);
const START = `
  const [cuda, nccl] = [bindings.loadCuda, bindings.loadNccl].map((load) => load(process.env.TUTTI_CUDA_LIBRARY));
  cuda.cuInit(0);
  cuda.cuCtxPushCurrent(cuda.cuDevicePrimaryCtxRetain(0));
  const [stream, memory] = [cuda.cuStreamCreate(1), cuda.cuMemAlloc(64)];
  const join = (rank, id = nccl.ncclGetUniqueId()) => nccl.ncclCommInitRankConfig(2, id, rank, { blocking: 0 });`;

test.each([
  ['', 'leaked'],
  ['cuda.cuMemsetD8Async(memory, 0, 65, stream)', 'past the end'],
  ['cuda.cuMemcpyHtoDAsync(memory, new Uint8Array(64), 64, stream)', 'not pinned'],
  [
    'for (;;) { const one = cuda.cuMemAlloc(8); cuda.cuMemsetD8Async(one, 0, 8, stream); cuda.cuMemFree(one); }',
    'pending work',
  ],
  ['nccl.ncclAllReduce(memory, memory, 1, 0, 0, join(0), stream)', 'still in progress'],
  ['const id = nccl.ncclGetUniqueId(); join(0, id); join(1, id)', 'different groups'],
])('%s is misuse: %s', async (script, complaint) => {
  const { status, output } = runScript(START + script, await onDouble({ NCCL_SOCKET_IFNAME: 'lo' }));
  expect([status, output]).toEqual([70, expect.stringContaining(complaint)]);
});
