// A job that runs until it is killed, for `tutti status` to look at. Its arguments are how it goes wrong, and on which rank.
import { setTimeout as sleep } from 'node:timers/promises';
import { init } from '@tutti/core';

const [how, odd = '1'] = process.argv.slice(2);
const comm = await init();
const isOdd = comm.rank === Number(odd);
const next = (comm.rank + 1) % comm.size;

function compute(ms) {
  for (const end = performance.now() + ms; performance.now() < end;);
}

async function untilKilled(step) {
  for (;;) await step();
}

const WAYS = {
  late: () => untilKilled(() => (isOdd && compute(30), comm.allReduce(1))),
  async 'late and blocking'() {
    for (;;) {
      if (isOdd) compute(30);
      comm.allReduce(1).waitSync();
    }
  },
  'late in its timers, with a receive always posted'() {
    const out = new Uint8Array(1);
    comm.recv(out, { from: next, tag: 9, timeoutMs: Infinity });
    return untilKilled(async () => (isOdd && (await sleep(30)), comm.allReduce(1)));
  },
  async 'late for its neighbours'() {
    const grid = await comm.grid('f32', [8 * comm.size], { ghosts: 1, periodic: true });
    return untilKilled(() => (isOdd && compute(30), grid.exchange()));
  },
  loop: () => (isOdd ? compute(Infinity) : comm.allReduce(new Float32Array(1000), { label: process.env.LABEL })),
  'loop while the others block': () => (isOdd ? compute(Infinity) : comm.barrier().waitSync()),
  'all loop': () => compute(Infinity),
  'slow steps': () => untilKilled(async () => (await sleep(20), comm.barrier())),
  async circle() {
    await comm.send(new Float32Array(4), { to: (comm.rank + comm.size - 1) % comm.size, tag: 1 });
    await comm.recv(new Float32Array(4), { from: next });
  },
  async 'loop in a part'() {
    const part = await comm.split({ color: comm.rank === 0 ? 0 : 1 });
    if (isOdd) compute(Infinity);
    await part.barrier();
    await comm.recv(new Uint8Array(1), { from: 2 });
  },
};

await comm.barrier();
console.log(JSON.stringify({ rank: comm.rank, pid: process.pid }));
// Under mpirun, a line leaves only once the event loop has turned.
await sleep(10);
await WAYS[how]();
