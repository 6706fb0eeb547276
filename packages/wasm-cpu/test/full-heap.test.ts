import { pathToFileURL } from 'node:url';
import { initAll, launch } from '@tutti/core';
import { expect, onTestFinished, test } from 'vitest';
import { script } from '../../../tools/conformance/harness/processes.js';

const MIB = 2 ** 20;
const RANKS = 3;

async function world() {
  const comms = await initAll(RANKS, { heapBytes: 64 * MIB, timeoutMs: 30_000 });
  onTestFinished(() => Promise.all(comms.map((comm) => comm.close())));
  return comms;
}

function fill(comm) {
  const held = [];
  expect(() => {
    for (;;) held.push(comm.alloc('u8', 65_536));
  }).toThrow(/ERR_OUT_OF_MEMORY/);
  return held;
}

function ramp(length, rank) {
  const array = new Int32Array(length);
  for (let i = 0; i < length; i++) array[i] = i + rank;
  return array;
}

const isSum = (array) => array.every((value, i) => value === 3 * i + 3);

/** Every kind of call that takes scratch from the heap. Each says whether its result is right. */
async function callEverything(comm, win) {
  const { rank } = comm;
  const [next, previous] = [(rank + 1) % RANKS, (rank + 2) % RANKS];
  const right = {};
  // The buckets are a little shorter than the heap's reserve, and then much longer.
  for (const count of [1000, 2200]) {
    const list = Array.from({ length: count }, () => ramp(4000, rank));
    right[`${count} buffers`] = (await comm.allReduceBucketed(list, { bucketBytes: 2 ** 26 })).every(isSum);
  }
  const keys = ramp(900_000, 0);
  const destinations = keys.map((key) => key % RANKS);
  const { key } = await comm.shuffle({ key: keys }, destinations);
  right.shuffle = key.length === keys.length && key.every((value, i) => value === (3 * i + rank) % keys.length);
  for (const algorithm of ['ring', 'bruck', 'rs-ag', 'direct'])
    right[algorithm] = isSum(await comm.allReduce(ramp(MIB, rank), { algorithm }));
  const data = new Int32Array(200_000);
  await comm.sendRecv(ramp(200_000, rank), data, { to: next, from: previous });
  right.sendRecv = data.every((value, i) => value === i + previous);
  for (let target = 0; target < RANKS; target++) await win.at(target).accumulate('add', ramp(1000, rank), 0);
  await comm.barrier();
  right.accumulate = isSum(win.local);
  return Object.keys(right).filter((name) => !right[name]);
}

test.each([
  ['is full', false],
  ['was full, and has been freed', true],
])('calls that need scratch work on a heap that %s', async (_, frees) => {
  const comms = await world();
  const wins = await Promise.all(comms.map((comm) => comm.window('i32', 1000)));
  const held = fill(comms[0]);
  if (frees) for (const array of held) comms[0].free(array);
  expect(await Promise.all(comms.map((comm) => callEverything(comm, wins[comm.rank])))).toEqual([[], [], []]);
});

test.each(['array', 'window'])('once %s.close has resolved, another of most of the heap fits', async (kind) => {
  const job = pathToFileURL(
    script(`export default async function (comm) {
      const sums = [];
      for (let round = 0; round < 20; round++) {
        const made = await comm.${kind}('u8', ${(kind === 'array' ? RANKS : 1) * 30 * MIB});
        sums.push(made.local.at(-1) + made.local[0]);
        made.local[0] = made.local[made.local.length - 1] = 1;
        await made.close();
      }
      return sums;
    }`),
  );
  const sums = await launch(job, { ranks: RANKS, mode: 'threads', heapBytes: 128 * MIB });
  expect(sums).toEqual(Array(RANKS).fill(Array(20).fill(0)));
});

test('closing a failed communicator frees its part of an array, though a peer never closes', async () => {
  const comms = await world();
  const dups = await Promise.all(comms.map((comm) => comm.dup()));
  const [{ local }] = await Promise.all(dups.map((dup) => dup.array('u8', 45 * MIB)));
  onTestFinished(() => dups[2].close());
  dups[0].abort();
  await expect(dups[1].barrier()).rejects.toThrow(/ERR_ABORTED/);
  await Promise.all([dups[0].close(), dups[1].close()]);
  expect(() => comms[0].allReduce(local)).toThrow(/has been freed/);
  expect(comms[0].alloc('u8', 29 * MIB).length).toBe(29 * MIB);
});

test('once a rank has failed, a peer that has yet to hear of it writes its window no more', async () => {
  const comms = await world();
  const wins = await Promise.all(comms.map((comm) => comm.window('i32', 2)));
  comms[0].abort();
  const target = wins[1].at(0);
  target.post('add', 0, 1);
  const accesses = [target.atomic('add', 0, 1), wins[2].at(0).put(Int32Array.of(1), 1), wins[1].flush()];
  for (const { reason } of await Promise.allSettled(accesses)) expect(reason.code).toBe('ERR_ABORTED');
  expect([...wins[0].local]).toEqual([0, 0]);
});
