// What is missing is named, with the real libraries where they can run without a GPU.
import { existsSync } from 'node:fs';
import { join } from 'node:path';
import { LIBRARIES, prefixOf } from '@tutti/toolchain';
import { describe, expect } from 'vitest';
import { ncclFolder } from './double/build.js';
import { onDouble } from './double/environment.js';
import { runScript } from './double/script.js';
import { CUDA_DOUBLE, testWith } from '../../../tools/conformance/harness/needs.js';

const test = testWith(...CUDA_DOUBLE);
const STUB = join(prefixOf(LIBRARIES.cuda), 'targets/x86_64-linux/lib/stubs/libcuda.so');
const BOTH_WAYS = `
  const comm = await core.init();
  const { code, message } = await core.init({ backend: 'cuda' }).catch((error) => error);
  console.log(JSON.stringify({ chosen: comm.backend, why: comm.selection.passedOver.cuda, code, message }));
  await comm.close();`;

function expectRefusal(env, reason) {
  const { chosen, why, code, message } = JSON.parse(runScript(BOTH_WAYS, env).output);
  expect(why).toMatch(reason);
  expect([chosen === 'cuda', code, message.includes(why)]).toEqual([false, 'ERR_NO_BACKEND', true]);
}

describe('auto falls back, and naming cuda says why', () => {
  test.skipIf(existsSync('/dev/nvidiactl'))('no driver', () => expectRefusal(process.env, /has no NVIDIA driver/));

  test.each([
    [{ TUTTI_CUDA_LIBRARY: '/nowhere/libcuda.so' }, /CUDA driver cannot be loaded.*TUTTI_CUDA_LIBRARY/],
    [{ TUTTI_CUDA_LIBRARY: STUB }, /is a stub, not the NVIDIA driver/],
    [{ DOUBLE_GPUS: 0 }, /finds no GPU/],
    [{ DOUBLE_CUDA_VERSION: 11020 }, /has CUDA 11.2, but 11.4/],
    [{ DOUBLE_CAPABILITY: 61 }, /compute capability 6.1, but 7.0/],
    [{ TUTTI_NCCL_LIBRARY: '/nowhere/libnccl.so' }, /NCCL cannot be loaded.*TUTTI_NCCL_LIBRARY/],
    [{ DOUBLE_NCCL_VERSION: 22605 }, /NCCL is 2.26.5, but 2.27.0/],
  ])('%j', async (settings, reason) => expectRefusal(await onDouble(settings), reason));
});

test('auto takes cuda where it can run, and a GPU that is absent or full is refused', async () => {
  const script = `
    const comm = await core.init();
    console.log(comm.backend, comm.device.name);
    await comm.close();
    console.log((await core.init({ backend: 'cuda', gpu: 8 }).catch((error) => error)).message);
    process.env.DOUBLE_GPU_BYTES = 0;
    console.log((await core.init({ backend: 'cuda' }).catch((error) => error)).message);
    const { cuda } = await import('@tutti/native-cuda');
    console.log((await cuda.probe({ gpu: 8, localRank: 8, automatic: true })).refused);`;
  expect(runScript(script, await onDouble())).toEqual({
    status: 0,
    output: expect.stringMatching(
      /^cuda cuda:0\n[^]*`gpu` is 8, but this host has 8 GPUs\n.*NO_BACKEND.*cannot use GPU 0.*\n.*not one for each rank/,
    ),
  });
});

test("another GPU's buffer is refused, memory that was disposed is found again, and close ends the device", async () => {
  const script = `
    const [a, b] = await core.initAll(2, { backend: 'cuda' });
    const attempt = (call) => { try { call(); console.log('fine'); } catch (error) { console.log(error.message); } };
    const [own, foreign] = [a.device.alloc('u8', 3e6), b.device.alloc('u8', 4)];
    attempt(() => a.allReduce(foreign));
    attempt(() => a.recv(foreign, { from: 1 }));
    attempt(() => a.device.wrap(b.device.addressOf(foreign), 'u8', 1));
    attempt(() => a.device.alloc('u8', 2e6));
    own.dispose();
    attempt(() => a.device.alloc('u8', 2e6));
    const array = a.alloc('u8', 1e5).fill(7);
    await a.close();
    await b.close();
    attempt(() => b.device.read(foreign));
    foreign.dispose();
    console.log(array.at(-1));
    a.free(array);`;
  const { status, output } = runScript(script, await onDouble({ DOUBLE_GPU_BYTES: 4e6 }));
  const wanted = [
    /`data` is on GPU 1, but this rank has GPU 0/,
    /`out` is on GPU 1/,
    /is on GPU 1, not on GPU 0/,
    /ERR_OUT_OF_MEMORY/,
    /fine/,
    /ERR_CLOSED/,
    /^7$/,
  ];
  expect([status, ...output.split('\n')]).toEqual([0, ...wanted.map((pattern) => expect.stringMatching(pattern))]);
});

test('the real NCCL 2.32 is loaded, or its need of a newer libstdc++ is explained', async () => {
  const script = `console.log(await core.init({ backend: 'cuda' }).then((comm) => (comm.close(), comm.selection.details.nccl), String));`;
  const { output } = runScript(script, await onDouble({ TUTTI_NCCL_LIBRARY: ncclFolder('nccl', 'lib/libnccl.so.2') }));
  expect(output).toMatch(/^2\.32\.3$|needs a newer libstdc\+\+ than Node has loaded/);
});
