// Tutti must not slow the program around it.
import { expect, test } from 'vitest';
import { requires, UCX } from '../harness/needs.js';
import { node, script, TUTTI } from '../harness/processes.js';

const JOB = `
  const comm = await tutti.init();
  console.log(JSON.stringify({ flags: process.execArgv.filter((flag) => /^--no/.test(flag)) }));
  for (const data of [new Float32Array(3), new Float32Array(500_000), comm.alloc('f32', 500_000)]) {
    await comm.allReduce(data);
    await comm.sendRecv(data, data, { to: 1 - comm.rank, from: 1 - comm.rank });
  }
  await (await comm.grid('f64', [8, 8], { ghosts: 1 })).exchange();
  comm.free(comm.alloc('f32', 9));
  await comm.allGatherObject({ array: new Uint8Array(9) });
  await comm.close();
  if (process.argv[2] === 'detach') ((buffer) => structuredClone(buffer, { transfer: [buffer] }))(new ArrayBuffer(1));`;

const run = (mode, backend, ...args) =>
  node([
    '--trace-protector-invalidation',
    TUTTI,
    'run',
    '-n',
    2,
    '--mode',
    mode,
    '--backend',
    backend,
    script(JOB),
    ...args,
  ]).done;

// Once a thread has detached a buffer, for one, V8 checks for that at every access to a typed array.
test.each([
  ['threads', 'wasm-cpu'],
  ['processes', 'wasm-cpu'],
  ['processes', 'ucx'],
])('on %s of %s, V8 gets no flag and gives up none of its assumptions', async (mode, backend) => {
  if (backend === 'ucx') requires(...UCX);
  const { status, stdout, records } = await run(mode, backend);
  expect([status, records, stdout.match(/Invalidating.*/g)]).toEqual([0, Array(2).fill({ flags: [] }), null]);
});

test('a program that detaches a buffer itself shows in that way', async () => {
  expect((await run('processes', 'wasm-cpu', 'detach')).stdout).toMatch(/Invalidating.*ArrayBufferDetaching/);
});
