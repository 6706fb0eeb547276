// The worlds that the suite runs on. A new backend adds its rows here.
import { initAll, launch } from '@tutti/core';

async function inOneThread(module, ranks, data) {
  const [{ default: main }, comms] = await Promise.all([
    import(module.href),
    initAll(ranks, { backend: 'wasm-cpu', timeoutMs: 60_000 }),
  ]);
  return Promise.all(comms.map((comm) => main(comm, data).finally(() => comm.close())));
}

const launched = (mode, backend) => ({
  name: `${backend} ${mode}`,
  options: { mode, backend, timeoutMs: 60_000 },
  run(module, ranks, data) {
    return launch(module, { ...this.options, ranks, data });
  },
});

/** Those whose ranks can be lost one at a time. */
export const LAUNCHED = [launched('threads', 'wasm-cpu'), launched('processes', 'wasm-cpu')];
export const TRANSPORTS = [...LAUNCHED, { name: 'wasm-cpu in one thread', run: inOneThread }];
