/**
 * Ranks take tasks of uneven length from one remote counter, so that a slow rank simply takes fewer.
 * tutti run -n 4 examples/dist/work-queue.js
 */
import { init } from '@tutti/core';

const TASKS = 100;
const PER_TASK = 10_000;

function collatzSteps(start: number): number {
  let steps = 0;
  for (let n = start; n > 1; steps++) n = n % 2 === 0 ? n / 2 : 3 * n + 1;
  return steps;
}

const comm = await init();
// Rank 0 holds the next task, and the record: its steps in the high half, and its number in the low.
const win = await comm.window('u64', comm.rank === 0 ? 2 : 0);
const queue = win.at(0);
const NEXT = 0;
const RECORD = 1;

let taken = 0;
for (;;) {
  const task = Number(await queue.fetch('add', NEXT, 1));
  if (task >= TASKS) break;
  taken++;
  const steps = Array.from({ length: PER_TASK }, (_, i) => collatzSteps(task * PER_TASK + i));
  const most = Math.max(...steps);
  queue.post('max', RECORD, (BigInt(most) << 32n) | BigInt(task * PER_TASK + steps.indexOf(most)));
}
await win.flush();
await comm.barrier();

console.log(`rank ${comm.rank} took ${taken} tasks`);
if (comm.rank === 0) {
  const record = win.local[RECORD];
  console.log(`${BigInt.asUintN(32, record)} has the longest chain below ${TASKS * PER_TASK}: ${record >> 32n} steps`);
}
await win.close();
await comm.close();
