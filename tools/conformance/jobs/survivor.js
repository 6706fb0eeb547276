// Checks collectives in a loop, and shrinks after each loss until the world is down to a given size.
import { parentPort, workerData } from 'node:worker_threads';
import { COLLECTIVES, exercise, hash } from '@tutti/conformance/internal';
import { init } from '@tutti/core';
import { checkTransport } from './transport.js';

const NAMES = Object.keys(COLLECTIVES);
const finalSize = Number(process.argv[2]);
const say = (record) => (workerData?.ticket ? parentPort.postMessage(record) : console.log(JSON.stringify(record)));

let comm = checkTransport(await init({ ticket: workerData?.ticket }));
const { rank } = comm;
let members = [...Array(comm.size).keys()];
const losses = [];
await comm.barrier();
say({ rank, pid: process.pid });

for (;;) {
  try {
    for (let salt = 0; comm.size > finalSize || salt < 8; salt++) {
      const count = [3, 3001, 200_003][hash(salt, 1) % 3];
      await exercise(comm, {
        collective: NAMES[hash(salt) % NAMES.length],
        count,
        salt,
        buffers: salt % 2 ? 'alloc' : 'mixed',
      });
      // Checking takes longer than moving, so these make most moments fall inside a transfer.
      const bulk = comm.alloc('i32', 2 ** 20).fill(salt + comm.rank);
      for (let i = 0; i < 3; i++) await comm.allReduce(bulk, { op: 'max' });
      if (bulk.some((value, i) => i % 1021 === 0 && value !== salt + comm.size - 1)) throw new Error('a wrong result');
      comm.free(bulk);
    }
    say({ rank, losses, members });
    break;
  } catch (error) {
    if (error.name !== 'TuttiError') throw error;
    losses.push({ code: error.code, ranks: error.ranks.map((lost) => members[lost]), at: Date.now() });
    const next = await comm.shrink().catch(({ code }) => say({ rank, losses, refused: code }));
    if (next === undefined) break;
    members = next.parentRanks.map((old) => members[old]);
    await comm.close();
    comm = next;
  }
}
await comm.close();
