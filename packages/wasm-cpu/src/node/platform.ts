import { readFile } from 'node:fs/promises';
import { availableParallelism } from 'node:os';
import { Worker } from 'node:worker_threads';
import { kernelLoader, type Platform } from '../platform.js';
import { findGiveWay } from './give-way.js';

export const platform: Platform = {
  cores: availableParallelism,
  canBlock: true,
  hasMemcpy: true,
  findGiveWay,
  startDeputy(post): void {
    const deputy = new Worker(new URL('./deputy-thread.js', import.meta.url), {
      workerData: post,
      execArgv: [],
      env: {},
    });
    deputy.on('error', ({ message }) =>
      process.emitWarning(`background progress has stopped: ${message}`, 'TuttiWarning'),
    );
    deputy.unref();
  },
  kernels: kernelLoader(async (url) => new WebAssembly.Module(await readFile(url))),
};
