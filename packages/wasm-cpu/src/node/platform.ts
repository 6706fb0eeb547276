import { readFile } from 'node:fs/promises';
import { availableParallelism } from 'node:os';
import { kernelLoader, type Platform } from '../platform.js';

export const platform: Platform = {
  cores: availableParallelism,
  kernels: kernelLoader((url) => readFile(url)),
};
