/** The Node rank of the gateway's benchmark. The page tells it how many calls to make, and of what size. */
import { init } from '@tutti/core';
import { allReducesOf } from './gateway-calls.js';

const alone = await init({ rank: 0, size: 1, rendezvous: process.argv[2], backend: 'wasm-cpu', elastic: true });
const comm = await alone.grow({ ranks: 1, timeoutMs: 60_000 });
await alone.close();
const next = (): Promise<number> => comm.broadcast(0, { root: 1 });
for (let bytes = await next(); bytes > 0; bytes = await next()) {
  const allReduces = allReducesOf(comm, bytes);
  for (let calls = await next(); calls > 0; calls = await next()) await allReduces(calls);
}
await comm.close();
