// As much of the real NCCL as can run without a GPU.
import { join } from 'node:path';
import { LIBRARIES, prefixOf } from '@tutti/toolchain';
import { describe, expect } from 'vitest';
import { onDouble } from './double/environment.js';
import { runScript } from './double/script.js';
import { CUDA_DOUBLE, testWith } from '../../../tools/conformance/harness/needs.js';

const test = testWith(...CUDA_DOUBLE, 'older nccl');
const OLDER_NCCL = join(prefixOf(LIBRARIES['older nccl']), 'lib/libnccl.so.2');

describe('the real NCCL', () => {
  test('2.27 gives its version, error texts and distinct ids, and lacks the newer calls', () => {
    const script = `
      const nccl = bindings.loadNccl(${JSON.stringify(OLDER_NCCL)});
      const [a, b] = [0, 1].map(() => Buffer.from(nccl.ncclGetUniqueId().internal));
      console.log(nccl.ncclGetVersion(), nccl.ncclGetErrorString(0), a.length, a.equals(b), nccl.has('ncclGather'));`;
    const { output } = runScript(script, { ...process.env, NCCL_SOCKET_IFNAME: 'lo' });
    expect(output).toBe('22703 no error 128 false false');
  });

  test('2.27 is loaded, and its failure without a GPU ends a collective cleanly', async () => {
    const script = `
      const comms = await core.initAll(2, { backend: 'cuda' });
      const calls = comms.map((comm) => comm.allReduce(comm.device.alloc('f32', 4)).catch((error) => error));
      const [{ code, message }] = await Promise.all(calls);
      console.log(comms[0].selection.details.nccl, code, message);
      await Promise.all(comms.map((comm) => comm.close()));`;
    // With no visible device it fails on a machine that has one too.
    const env = await onDouble({ TUTTI_NCCL_LIBRARY: OLDER_NCCL, CUDA_VISIBLE_DEVICES: '' });
    expect(runScript(script, env)).toEqual({
      status: 0,
      output: expect.stringMatching(
        /^2\.27\.3 ERR_NATIVE .*ncclCommInitRankConfig failed with ncclUnhandledCudaError: unhandled cuda error/,
      ),
    });
  });
});
