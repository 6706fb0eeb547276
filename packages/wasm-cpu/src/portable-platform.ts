import { kernelLoader, type Platform } from './platform.js';

export const platform: Platform = {
  cores: () => navigator.hardwareConcurrency,
  defer: (callback) => void setTimeout(callback, 0),
  kernels: kernelLoader(async (url) => (await fetch(url)).arrayBuffer()),
};
