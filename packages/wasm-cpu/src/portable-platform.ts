import { kernelLoader, type Platform } from './platform.js';

export const platform: Platform = {
  cores: () => navigator.hardwareConcurrency,
  kernels: kernelLoader(async (url) => (await fetch(url)).arrayBuffer()),
};
