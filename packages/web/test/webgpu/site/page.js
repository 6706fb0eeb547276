// Runs one of the checks on a GPUDevice of its own, which the check may destroy.
import { webgpuDevice } from '@tutti/web';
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
