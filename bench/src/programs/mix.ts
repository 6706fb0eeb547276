/**
 * One rank of a seeded mix of unlike calls, of 16 B to 128 KiB. Each has a length of its own and a fresh `subarray`, and
 * the rank writes its input and reads its output. peers/mpi_mix.c makes the same calls. The argument is alloc or plain.
 */
import { init } from '@tutti/core';
import { consume, produce } from '../touch.js';

const CALLS = 2000;
const PASSES = 25;
const POOL = 2 ** 17;
const KINDS = 8;
const OPS = ['sum', 'max', 'min'] as const;

const comm = await init();
const { rank, size } = comm;
const [sendPool, recvPool] = [0, 1].map(() =>
  process.argv[2] === 'alloc' ? comm.alloc('f32', POOL) : new Float32Array(POOL),
);
const to = (rank + 1) % size;
const from = (rank + size - 1) % size;
let state = 1;

function below(limit: number): number {
  state = (Math.imul(state, 1664525) + 1013904223) | 0;
  return (state >>> 8) % limit;
}

function written(data: Float32Array): Float32Array {
  produce(data, 1 + rank);
  return data;
}

/** Resolves to what the call has written. */
function call(): Promise<Float32Array | number> {
  const kind = below(KINDS);
  const least = 4 << below(13);
  const part = Math.ceil((least + below(least)) / size);
  const count = part * size;
  const sendAt = below(POOL - count);
  const recvAt = below(POOL - count);
  const op = OPS[below(3)];
  const root = below(size);
  if (kind === 2) return comm.allReduce(part + rank, { op });
  const out = recvPool.subarray(recvAt, recvAt + (kind === 5 ? part : count));
  if (kind <= 1) return comm.allReduce(written(out), { op });
  if (kind === 3) return comm.broadcast(rank === root ? written(out) : out, { root });
  const data = written(sendPool.subarray(sendAt, sendAt + (kind === 4 ? part : count)));
  if (kind === 4) return comm.allGather(data, { out });
  if (kind === 5) return comm.reduceScatter(data, { op, out });
  if (kind === 6) return comm.allToAll(data, { out });
  return comm.sendRecv(data, out, { to, from, tag: root }).then(() => out);
}

async function pass(): Promise<number> {
  let checksum = 0;
  for (let i = 0; i < CALLS; i++) {
    const result = await call();
    checksum += typeof result === 'number' ? result : consume(result, 1);
  }
  return checksum;
}

function refill(): void {
  for (let i = 0; i < POOL; i++) sendPool[i] = (i + rank) % 3;
  recvPool.set(sendPool);
}

const ms = new Float64Array(PASSES);
let checksum = 0;
for (let i = 0; i < PASSES; i++) {
  refill();
  await comm.barrier();
  const start = performance.now();
  checksum += await pass();
  ms[i] = performance.now() - start;
}
await comm.allReduce(ms, { op: 'max' });
const result = await comm.allReduce(checksum);
if (rank === 0) console.log(JSON.stringify({ result, ms: [...ms] }));
await comm.close();
