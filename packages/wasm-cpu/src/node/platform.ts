import { readFile } from 'node:fs/promises';
import { availableParallelism } from 'node:os';
import { kernelLoader, type Platform } from '../platform.js';

export const platform: Platform = {
  cores: availableParallelism,
  canBlock: true,
  kernels: kernelLoader(async (url) => new WebAssembly.Module(await readFile(url))),
};
