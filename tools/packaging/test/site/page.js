import { initAll, launch } from '@tutti/core';
import { wasmCpu } from '@tutti/wasm-cpu';

globalThis.ways = {
  worker: () => launch(() => new Worker(new URL('./worker.js', import.meta.url), { type: 'module' }), { ranks: 2 }),
  url: () => launch(new URL('./job.js', import.meta.url), { ranks: 2 }),
  'url with no import': () => launch(new URL('./plain-job.js', import.meta.url), { ranks: 2 }),
  initAll: async () => Promise.all((await initAll(2, { backend: wasmCpu })).map((comm) => comm.allReduce(1.5))),
};
