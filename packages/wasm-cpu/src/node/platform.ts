import { Worker, type Transferable } from 'node:worker_threads';
import { kernelLoader, type Platform } from '../platform.js';
import progressWorker from './progress-worker.js?script';
import type { TransportData } from './transport-worker.js';
import transportWorker from './transport-worker.js?script';

export const platform: Platform = {
  canBlock: true,
  startProgressThread(data): void {
    const thread = new Worker(progressWorker, { eval: true, workerData: data, execArgv: [], env: {} });
    thread.on('error', ({ message }) =>
      process.emitWarning(`background progress has stopped: ${message}`, 'TuttiWarning'),
    );
    thread.unref();
  },
  startTransportThread(memory, start, crashed): void {
    // The user's preloads and loaders are not for this thread.
    const env = { ...process.env, NODE_OPTIONS: '' };
    const transferList = [start.port as unknown as Transferable];
    platform
      .kernels(true)
      .then((module) => {
        const workerData: TransportData = { module, memory: memory.heap.memory, start };
        new Worker(transportWorker, { eval: true, workerData, transferList, execArgv: [], env })
          .on('error', crashed)
          .unref();
      })
      .catch(crashed);
  },
  kernels: kernelLoader((gzipped) => {
    const bytes = process.getBuiltinModule('node:zlib').gunzipSync(Buffer.from(gzipped, 'base64'));
    return Promise.resolve(new WebAssembly.Module(bytes));
  }),
};
