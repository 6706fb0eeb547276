// Runs one of the checks on a GPUDevice of its own, which the check may destroy.
import { init } from '@tutti/core';
import { gateway, webgpuDevice } from '@tutti/web';
import { CHECKS } from './checks.js';
import { requestGpu } from './gpu.js';

globalThis.check = async (name) => {
  const gpu = await requestGpu();
  const uncaptured = [];
  gpu.onuncapturederror = ({ error }) => uncaptured.push(error.message);
  try {
    await CHECKS[name](webgpuDevice(gpu), gpu);
    await gpu.queue.onSubmittedWorkDone();
    return uncaptured;
  } finally {
    gpu.destroy();
  }
};

/** Joins a job, adds 2 * i to its element i from the GPU, and says whether the sums are 3 * i. */
globalThis.exchangeThrough = async (url, length) => {
  const device = webgpuDevice(await requestGpu());
  const buffer = await device.upload(new Int32Array(length).map((_, i) => 2 * i));
  const comm = await init({ join: gateway(url), joinTimeoutMs: 100_000 });
  await comm.allReduce(buffer);
  await comm.close();
  return (await device.read(buffer)).every((sum, i) => sum === 3 * i);
};
