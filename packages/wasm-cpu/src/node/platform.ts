import { readFile } from 'node:fs/promises';
import { availableParallelism } from 'node:os';
import { kernelLoader, type Platform } from '../platform.js';

export const platform: Platform = {
  cores: availableParallelism,
  defer: (callback) => void setImmediate(callback),
  kernels: kernelLoader((url) => readFile(url)),
};
