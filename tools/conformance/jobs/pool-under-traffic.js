// Runs every traffic scenario on a pool of the given mode, and prints the names of those that passed.
import { spawn } from '@tutti/core';
import { POOL_SCENARIOS } from './pool-scenarios.js';

const mode = process.argv[2];
const isThreads = mode === 'threads';
const pools = [];

async function open(options) {
  const module = new URL('./pool-traffic.js', import.meta.url);
  const pool = await spawn(module, { ranks: 2, mode, backend: 'wasm-cpu', ...options });
  pools.push(pool);
  return pool;
}

const pool = await open();
const passed = [];
for (const [name, scenario] of Object.entries(POOL_SCENARIOS)) {
  await scenario({ pool, open, sharesMemory: isThreads, movesBuffers: isThreads });
  passed.push(name);
}
await Promise.all(pools.map((each) => each.close({ timeoutMs: 0 })));
console.log(JSON.stringify({ passed }));
