// Saves to a small file system, after filling all but each of the given numbers of bytes of it.
import { readdirSync, rmSync, statfsSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { saveCheckpoint } from '@tutti/checkpoint';
import { init } from '@tutti/core';
import { loadStep, makeField, stateAt } from './step.js';

const [disk, list] = process.argv.slice(2);
const [folder, ballast] = [join(disk, 'run'), join(disk, 'ballast')];
const comm = await init();
const field = await makeField(comm);
const free = () => statfsSync(disk).bavail * statfsSync(disk).bsize;

const before = free();
await comm.barrier();
await saveCheckpoint(comm, folder, stateAt(comm, field, 1));
const needed = before - free();
let step = 1;
// A negative number counts back from the room that a checkpoint needs, where only its index or its last page does not fit.
for (const given of JSON.parse(list)) {
  const room = given < 0 ? needed + given : given;
  await comm.barrier();
  if (comm.rank === 0) {
    rmSync(ballast, { force: true });
    writeFileSync(ballast, new Uint8Array(free() - room));
  }
  const error = await saveCheckpoint(comm, folder, stateAt(comm, field, ++step)).then(
    () => undefined,
    ({ message }) => message,
  );
  const errors = await comm.allGatherObject(error);
  const loaded = await loadStep(comm, folder, field);
  if (comm.rank === 0)
    console.log(JSON.stringify({ fits: room >= needed, step, errors, loaded, names: readdirSync(folder) }));
}
await comm.close();
