/** Seeded programs of collectives, messages, windows and splits, with several calls in flight and ranks that lag. */
import type { Communicator } from '@tutti/core';
import { hash } from '../reference/data.js';
import { prepare, COLLECTIVE_NAMES } from './exercise.js';
import { equal, ok } from './expect.js';
import type { Scenarios } from './scenario.js';
import { compute, sleep } from './timing.js';

const SEEDS = [1, 2, 3];
const STEPS = 40;
const COUNTS = [0, 1, 7, 100, 1021, 3000, 9001, 40_009];

/** Chooses from a list, alike on all ranks. */
type Choose = <const T>(list: readonly T[]) => T;
/** Starts something, and returns a function that waits for it and checks it. */
type Action = (comm: Communicator, pick: Choose, salt: number) => () => Promise<void>;

const ACTIONS: Record<'collective' | 'number' | 'message', Action> = {
  collective(comm, pick, salt) {
    const collective = pick(COLLECTIVE_NAMES);
    const { start, check } = prepare(comm, {
      collective,
      dtype: pick(['f32', 'f64', 'i32', 'bf16', 'u8']),
      op: pick(['sum', 'max', 'preMulSum']),
      count: pick(COUNTS),
      uneven: pick([false, false, true]),
      buffers: pick(['alloc', 'alloc', 'plain', 'mixed']),
      place: pick(['in', 'out', 'fresh']),
      root: pick([0, 1, 2]),
      salt,
    });
    const handle = start();
    return async () => check(await handle);
  },

  number(comm, _, salt) {
    const handle = comm.scan(salt + comm.rank);
    return async () => equal(await handle, (salt + comm.rank / 2) * (comm.rank + 1));
  },

  message(comm, pick, salt) {
    const { rank, size } = comm;
    const distance = pick([1, 2, 3]) % size;
    const length = 3 * pick(COUNTS);
    const tag = pick([0, 1]);
    const order = pick([0, 1, 2]);
    const to = (rank + distance) % size;
    const from = (rank + size - distance) % size;
    const whole = hash(salt, rank) % 2 ? comm.alloc('i32', 2 * length) : new Int32Array(2 * length);
    const data = whole.subarray(0, length);
    const out = whole.subarray(length);
    for (let i = 0; i < length; i++) data[i] = salt + 32 * i + rank;
    const halves: (() => Promise<unknown>)[] = [
      () => comm.recv(out, { from, tag }),
      () => comm.send(data, { to, tag }),
    ];
    const handles =
      order === 0
        ? [comm.sendRecv(data, out, { to, from, tag })]
        : (order === 1 ? halves : halves.reverse()).map((half) => half());
    return async () => {
      await Promise.all(handles);
      ok(
        out.every((value, i) => value === salt + 32 * i + from),
        `message ${salt} has its own data`,
      );
      if (hash(salt, rank) % 2) comm.free(whole);
    };
  },
};

async function run(world: Communicator, seed: number): Promise<void> {
  let choices = 0;
  const pick: Choose = (list) => list[hash(seed, choices++) % list.length];
  const comms = [world, await world.dup(), await world.split({ color: world.rank % 2, key: -world.rank })];
  const win = await world.window('i32', 1);
  const inFlight: ReturnType<Action>[] = [];
  for (let step = 0; step < STEPS; step++) {
    const salt = 1000 * seed + step;
    const action = ACTIONS[pick(['collective', 'collective', 'number', 'message', 'message'])];
    inFlight.push(action(pick(comms), pick, salt));
    if (pick([true, false])) await win.at(step % world.size).fetch('add', 0, 1);
    else await win.at(step % world.size).atomic('add', 0, 1);
    const lag = hash(salt, world.rank, 1) % 8;
    if (lag === 0) await sleep(1);
    if (lag === 1) compute(0.3);
    for (const most = pick([0, 0, 2, 5]); inFlight.length > most;) await inFlight.splice(pick([0, -1]), 1)[0]();
  }
  for (const finish of inFlight) await finish();
  await world.barrier();
  equal(await world.allReduce(win.local[0]), STEPS * world.size);
  await Promise.all([win.close(), comms[1].close(), comms[2].close()]);
}

export const randomPrograms: Scenarios = {
  async 'random programs give what the reference does'(comm) {
    for (const seed of SEEDS) await run(comm, seed);
  },
};
