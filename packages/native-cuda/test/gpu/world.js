// node world.js MODULE MODE RANKS [DATA]: runs a module's default export on each rank of a cuda world, and prints the results.
import { pathToFileURL } from 'node:url';
import { initAll, launchSettled } from '@tutti/core';

const [path, mode, count, data] = process.argv.slice(2);
const [module, ranks, options] = [pathToFileURL(path), Number(count), { backend: 'cuda', timeoutMs: 40_000 }];

async function inOneThread() {
  const [{ default: main }, comms] = await Promise.all([import(module.href), initAll(ranks, options)]);
  return Promise.allSettled(comms.map((comm) => main(comm, data).finally(() => comm.close())));
}

const settled = await (mode === 'initAll' ? inOneThread() : launchSettled(module, { ...options, mode, ranks, data }));
const results = settled.map(({ value, reason }) => (reason ? { error: reason.stack } : value));
console.log(`RESULT ${JSON.stringify(results)}`);
