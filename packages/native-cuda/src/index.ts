import { existsSync } from 'node:fs';
import type { Backend } from '@tutti/core/backend';

export type { CudaDevice } from './cuda-device.js';

/** One of these is there wherever a driver is: in a container, under WSL and on Tegra too. */
const SIGNS_OF_A_DRIVER = ['/proc/driver/nvidia', '/dev/nvidiactl', '/dev/dxg', '/dev/nvhost-ctrl', '/dev/nvgpu'];

/** NVIDIA GPUs, through CUDA and NCCL. Host memory goes by a shared heap, UCX or TCP, whichever is best and installed. */
export const cuda: Backend = {
  name: 'cuda',
  canGrow: true,

  // Every `init` and every launcher asks, so a machine without a driver is refused before anything else is imported.
  async probe(self) {
    if (!process.env.TUTTI_CUDA_LIBRARY?.trim() && !SIGNS_OF_A_DRIVER.some((path) => existsSync(path)))
      return { refused: 'this machine has no NVIDIA driver' };
    return (await import('./link.js')).probe(self);
  },

  open: async (group, events) => (await import('./link.js')).open(group, events),
};
