import { readFile } from 'node:fs/promises';
import { Worker } from 'node:worker_threads';
import { kernelLoader, type Platform } from '../platform.js';

export const platform: Platform = {
  canBlock: true,
  startProgressThread(data): void {
    const thread = new Worker(new URL('./progress-worker.js', import.meta.url), {
      workerData: data,
      execArgv: [],
      env: {},
    });
    thread.on('error', ({ message }) =>
      process.emitWarning(`background progress has stopped: ${message}`, 'TuttiWarning'),
    );
    thread.unref();
  },
  kernels: kernelLoader(async (url) => new WebAssembly.Module(await readFile(url))),
};
