/** One rank of Tutti, timed by the method of peers/mpi_bench.c. Its arguments: alloc or plain, a collective, the sizes. */
import { init } from '@tutti/core';

const SAMPLES = 9;
const SAMPLE_MS = 20;
/** The JIT needs many calls before it settles. */
const WARM_UP_MS = 200;

const [buffers, collective, sizes] = process.argv.slice(2);
const comm = await init();
const { rank, size } = comm;

const input = (from: number, index: number): number => 1 + ((index + from) % 7);

function sum(index: number): number {
  let total = 0;
  for (let from = 0; from < size; from++) total += input(from, index);
  return total;
}

/** The call, how many elements of `recv` it defines, and what each must be. */
type Bound = readonly [call: () => Promise<unknown>, defined: number, expected: (index: number) => number];

function bind(send: Float32Array, recv: Float32Array): Bound {
  const part = Math.floor(send.length / size);
  const [sendAll, recvAll] = [send, recv].map((array) => array.subarray(0, part * size));
  const [sendPart, recvPart] = [send, recv].map((array) => array.subarray(0, part));
  const block = (index: number): number => Math.floor(index / part);
  const all: Record<string, Bound> = {
    allreduce: [() => comm.allReduce(recv), recv.length, sum],
    broadcast: [() => comm.broadcast(recv, { root: 0 }), recv.length, (i) => input(0, i)],
    allgather: [() => comm.allGather(sendPart, { out: recvAll }), part * size, (i) => input(block(i), i % part)],
    reducescatter: [() => comm.reduceScatter(sendAll, { out: recvPart }), part, (i) => sum(rank * part + i)],
    alltoall: [
      () => comm.allToAll(sendAll, { out: recvAll }),
      part * size,
      (i) => input(block(i), rank * part + (i % part)),
    ],
  };
  return all[collective];
}

async function measure(bytes: number): Promise<void> {
  const [send, recv] = [0, 1].map(() =>
    buffers === 'alloc' ? comm.alloc('f32', bytes / 4) : new Float32Array(bytes / 4),
  );
  const [call, defined, expected] = bind(send, recv);

  async function sample(calls: number): Promise<number> {
    for (let i = 0; i < send.length; i++) send[i] = recv[i] = input(rank, i);
    await comm.barrier();
    const start = performance.now();
    for (let i = 0; i < calls; i++) await call();
    return (await comm.allReduce(Float64Array.of((performance.now() - start) / calls), { op: 'max' }))[0];
  }

  await sample(1);
  for (let i = 0; i < defined; i++) {
    if (recv[i] !== expected(i))
      throw new Error(`${collective} of ${bytes} B: [${i}] is ${recv[i]}, not ${expected(i)}`);
  }
  let ms = await sample(3);
  for (let i = 0; i < 3; i++) ms = await sample(1 + Math.floor(WARM_UP_MS / 3 / ms));
  const samples: number[] = [];
  for (let i = 0; i < SAMPLES; i++) samples.push(await sample(2 + Math.floor(SAMPLE_MS / ms)));
  const us = 1000 * samples.sort((a, b) => a - b)[SAMPLES >> 1];
  if (rank === 0) console.log(JSON.stringify({ collective, ranks: size, bytes, us }));
  if (buffers === 'alloc') for (const array of [send, recv]) comm.free(array);
}

for (const bytes of sizes.split(',')) await measure(Number(bytes));
await comm.close();
