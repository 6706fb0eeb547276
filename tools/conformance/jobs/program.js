// Runs random programs: collectives on three communicators, with random delays, awaited in random ways.
import { compute, hash, prepare, sleep } from '@tutti/conformance/internal';
import { checkTransport } from './transport.js';

async function run(world, steps) {
  const comms = [world, await world.dup(), await world.split({ color: world.rank % 2, key: -world.rank })];
  const pending = [];
  for (const { on, ...spec } of steps) {
    // Each rank makes its own choices, from the step's seed.
    const choice = hash(spec.salt, world.rank);
    if (choice % 7 === 0) await sleep(choice % 3);
    if (choice % 7 === 1) compute((choice % 100) / 100);
    const { start, check } = prepare(comms[on], spec);
    const handle = start();
    const manner = (choice >>> 8) % 4;
    if (manner === 0) await check(await handle);
    else if (manner === 1 && world.capabilities.blocking) await check(handle.waitSync());
    else pending.push(async () => check(await handle));
  }
  for (const finish of pending.reverse()) await finish();
  await Promise.all(comms.slice(1).map((comm) => comm.close()));
}

export default async function runPrograms(world, programs) {
  checkTransport(world);
  for (const steps of programs) await run(world, steps);
  return programs.length;
}
