// Checks the folder's checkpoints, and then saves until it is killed. It kills itself, with all its ranks, either `ms` into
// its second save or just before its rank `victim` makes request number `request` to the disk.
import fs, { readdirSync, writeSync } from 'node:fs';
import { syncBuiltinESMExports } from 'node:module';
import { join } from 'node:path';
import { saveCheckpoint } from '@tutti/checkpoint';
import { init } from '@tutti/core';
import { loadStep, makeField, stateAt } from './step.js';

const { folder, ms, request, victim } = JSON.parse(process.argv[2]);
const comm = await init();
const field = await makeField(comm);
const pids = await comm.allGather(process.pid);
/** It writes to the descriptor, so that no line is lost in a kill. */
const report = (record) => comm.rank === 0 && writeSync(1, `${JSON.stringify(record)}\n`);

function killAll() {
  for (const pid of pids) if (pid !== process.pid) process.kill(pid, 'SIGKILL');
  process.kill(process.pid, 'SIGKILL');
}

async function killAtRequest() {
  let left = request;
  const file = await fs.promises.open(process.argv[1]);
  const methods = [
    [fs.promises, ['mkdir', 'open', 'rename', 'unlink', 'rmdir']],
    [Object.getPrototypeOf(file), ['write', 'sync']],
  ];
  await file.close();
  for (const [owner, names] of methods)
    for (const name of names) {
      const real = owner[name];
      owner[name] = function (...args) {
        if (left-- === 0) killAll();
        return real.apply(this, args);
      };
    }
  syncBuiltinESMExports();
}

const names = readdirSync(folder);
const loaded = await loadStep(comm, folder, field);
for (const name of names) if (name.startsWith('checkpoint-')) await loadStep(comm, join(folder, name), field);
report({ loaded, names });
await comm.barrier();
if (ms !== undefined || request !== undefined) {
  if (request !== undefined && comm.rank === victim) await killAtRequest();
  for (let step = loaded + 1; ; step++) {
    const state = stateAt(comm, field, step);
    if (ms !== undefined && comm.rank === victim && step === loaded + 2) setTimeout(killAll, ms);
    await saveCheckpoint(comm, folder, state);
    report({ saved: step });
  }
}
await comm.close();
