// A job under `elastic` whose result depends on every rank at every step. Usage: healing.js STEPS MIN_RANKS [FOLDER KILL...]
// A kill such as 20:0 ends rank 0 in step 20, once: a file in the folder remembers it.
import { writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { isMainThread } from 'node:worker_threads';
import { elastic } from '@tutti/core';
import { gradientOf, LENGTH } from './healing-reference.js';
import { checkTransport } from './transport.js';

const [steps, minRanks, folder, ...kills] = process.argv.slice(2);
const say = (record) => console.log(JSON.stringify(record));

function dieIfDue(moment) {
  if (!kills.includes(moment)) return;
  try {
    writeFileSync(join(folder, moment), '', { flag: 'wx' });
  } catch {
    return;
  }
  if (isMainThread) process.kill(process.pid, 'SIGKILL');
  process.exit(9);
}

dieIfDue(`start:${process.env.TUTTI_RANK}`);
let state = { step: 0, weights: new Float32Array(LENGTH) };
const options = { save: () => state, restore: (saved) => (state = saved), minRanks: Number(minRanks) };
const size = await elastic(options, async (comm, commit) => {
  const { rank, size, localRank, joinAddress } = checkTransport(comm);
  say({ from: state.step, rank, size, localRank, joinAddress, pid: process.pid, backend: comm.backend });
  const buffer = comm.device.alloc('f32', LENGTH);
  while (state.step < steps) {
    await comm.device.write(buffer, gradientOf(state.weights, state.step, rank));
    dieIfDue(`${state.step}:${rank}`);
    await comm.allReduce(buffer, { reproducible: true });
    state = { step: state.step + 1, weights: await comm.device.read(buffer) };
    await commit();
    if (process.env.STEP_MS) await new Promise((resolve) => setTimeout(resolve, process.env.STEP_MS));
  }
  dieIfDue(`end:${rank}`);
  return size;
});
say({ size, weights: [...state.weights.subarray(0, 8)] });
