/** One rank of the training step of peers/mpi_step.c. Its argument is alloc or plain. */
import { init } from '@tutti/core';
import { median } from '../running.js';

const LAYERS = 8;
const COUNT = 2 ** 19;
const WORK = 10_000_000;
const STEPS = 9;
const comm = await init();
const make = (): Float32Array => (process.argv[2] === 'alloc' ? comm.alloc('f32', COUNT) : new Float32Array(COUNT));
const gradients = Array.from({ length: LAYERS }, make);
const sink = Int32Array.of(1);

function compute(): void {
  let x = sink[0];
  for (let i = 0; i < WORK; i++) x = (Math.imul(x ^ (x >>> 15), 1664525) + 1013904223) | 0;
  sink[0] = x;
}

async function timeStep(step: number): Promise<number> {
  await comm.barrier();
  const start = performance.now();
  const pending = gradients.map((gradient) => {
    compute();
    for (let i = 0; i < COUNT; i += 16) gradient[i] = comm.rank + step;
    return comm.allReduce(gradient);
  });
  await Promise.all(pending);
  const ms = performance.now() - start;
  if (gradients.some((gradient) => gradient[COUNT - 16] !== 2 * step + 1))
    throw new Error(`step ${step} has a wrong sum`);
  return ms;
}

for (let layer = 0; layer < LAYERS; layer++) compute();
const steps: number[] = [];
for (let step = 0; step < STEPS; step++) steps.push(await timeStep(step));
if (comm.rank === 0) console.log(JSON.stringify({ collective: 'step', us: 1000 * median(steps) }));
await comm.close();
