import { Worker } from 'node:worker_threads';
import { kernels, progressWorker } from '../embedded.js';
import { kernelLoader, type Platform } from '../platform.js';

export const platform: Platform = {
  canBlock: true,
  startProgressThread(data): void {
    const thread = new Worker(progressWorker, { eval: true, workerData: data, execArgv: [], env: {} });
    thread.on('error', ({ message }) =>
      process.emitWarning(`background progress has stopped: ${message}`, 'TuttiWarning'),
    );
    thread.unref();
  },
  kernels: kernelLoader((shared) => {
    const both = process.getBuiltinModule('node:zlib').brotliDecompressSync(Buffer.from(kernels.packed, 'base64'));
    const [sharedBytes] = kernels.lengths;
    return Promise.resolve(new WebAssembly.Module(shared ? both.subarray(0, sharedBytes) : both.subarray(sharedBytes)));
  }),
};
