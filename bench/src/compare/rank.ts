/**
 * One rank of Tutti, timed by the method of peers/mpi_bench.c.
 * Its arguments: alloc or plain, a collective, the sizes, and step or repeat.
 */
import { init } from '@tutti/core';
import { median } from '../running.js';
import { consume, produce } from '../touch.js';

const SAMPLES = 9;
const SAMPLE_MS = 20;
/** The JIT needs many calls before it settles. */
const WARM_UP_MS = 200;
const NOTHING = new Float32Array(0);

const [buffers, collective, sizes, pattern] = process.argv.slice(2);
const comm = await init();
const { rank, size } = comm;
const to = (rank + 1) % size;
const from = (rank + size - 1) % size;
const sink = new Int32Array(1);

const input = (of: number, index: number): number => 1 + ((index + of) % 7);

function sum(index: number): number {
  let total = 0;
  for (let of = 0; of < size; of++) total += input(of, index);
  return total;
}

/** One of the calls that take turns. */
interface Turn {
  readonly arrays: readonly Float32Array[];
  readonly call: () => Promise<unknown>;
  readonly reads: Float32Array;
  readonly writes: Float32Array;
  /** The value that the call should write at an index. It holds only for the first turn. */
  readonly expected: (index: number) => number;
}

function bind(send: Float32Array, recv: Float32Array, turn: number): Turn {
  const part = Math.floor(send.length / size);
  const [sendAll, recvAll] = [send, recv].map((array) => array.subarray(0, part * size));
  const [sendPart, recvPart] = [send, recv].map((array) => array.subarray(0, part));
  const op = turn % 2 === 0 ? 'sum' : 'max';
  const root = turn % size;
  const tag = turn;
  const block = (index: number): number => Math.floor(index / part);
  const all: Record<string, [Turn['call'], Float32Array, Float32Array, Turn['expected']]> = {
    allreduce: [() => comm.allReduce(recv, { op }), recv, recv, sum],
    broadcast: [() => comm.broadcast(recv, { root }), rank === root ? recv : NOTHING, recv, (i) => input(0, i)],
    allgather: [() => comm.allGather(sendPart, { out: recvAll }), sendPart, recvAll, (i) => input(block(i), i % part)],
    reducescatter: [
      () => comm.reduceScatter(sendAll, { op, out: recvPart }),
      sendAll,
      recvPart,
      (i) => sum(rank * part + i),
    ],
    alltoall: [
      () => comm.allToAll(sendAll, { out: recvAll }),
      sendAll,
      recvAll,
      (i) => input(block(i), rank * part + (i % part)),
    ],
    exchange: [
      () => Promise.all([comm.recv(recv, { from, tag }), comm.send(send, { to, tag })]),
      send,
      recv,
      (i) => input(from, i),
    ],
    sendrecv: [() => comm.sendRecv(send, recv, { to, from, tag }), send, recv, (i) => input(from, i)],
    scalar: [() => comm.allReduce(turn + 0.5, { op }), NOTHING, NOTHING, sum],
  };
  const [call, reads, writes, expected] = all[collective];
  return { arrays: [send, recv], call, reads, writes, expected };
}

async function run(turns: readonly Turn[], calls: number, touches: boolean): Promise<void> {
  for (let i = 0; i < calls; i++) {
    const { call, reads, writes } = turns[i % turns.length];
    if (touches) produce(reads, 1);
    await call();
    if (touches) sink[0] = consume(writes, 0);
  }
}

function refill(array: Float32Array): void {
  for (let i = 0; i < array.length; i++) array[i] = input(rank, i);
}

async function sample(turns: readonly Turn[], calls: number, touches = pattern === 'step'): Promise<number> {
  for (const { arrays } of turns) arrays.forEach(refill);
  await comm.barrier();
  const start = performance.now();
  await run(turns, calls, touches);
  return comm.allReduce((performance.now() - start) / calls, { op: 'max' });
}

async function measure(bytes: number): Promise<void> {
  const count = bytes / 4;
  const make = (turn: number): Float32Array => {
    const length = count < 256 ? count : count - turn * size;
    return buffers === 'alloc' ? comm.alloc('f32', length) : new Float32Array(length);
  };
  const length = pattern === 'repeat' ? 1 : bytes > 2 ** 20 ? 2 : 8;
  const turns = Array.from({ length }, (_, turn) => bind(make(turn), make(turn), turn));

  await sample(turns, 1, false);
  const { writes, expected } = turns[0];
  const wrong = writes.findIndex((value, i) => value !== expected(i));
  if (wrong >= 0)
    throw new Error(`${collective} of ${bytes} B: [${wrong}] is ${writes[wrong]}, not ${expected(wrong)}`);
  let ms = await sample(turns, 3 * length);
  for (let i = 0; i < 3; i++) ms = await sample(turns, 1 + Math.floor(WARM_UP_MS / 3 / ms));
  const samples: number[] = [];
  for (let i = 0; i < SAMPLES; i++) samples.push(await sample(turns, 2 + Math.floor(SAMPLE_MS / ms)));
  const us = 1000 * median(samples);
  if (rank === 0) console.log(JSON.stringify({ collective, ranks: size, bytes, us }));
  if (buffers === 'alloc') for (const array of turns.flatMap(({ arrays }) => arrays)) comm.free(array);
}

for (const bytes of sizes.split(',')) await measure(Number(bytes));
await comm.close();
