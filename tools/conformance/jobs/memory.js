// Jobs that report how much memory they took, in MiB. `data` is the name of one, and its argument.
import { setFlagsFromString } from 'node:v8';
import { runInNewContext } from 'node:vm';
import { fillPeriodic, ok, PERIOD, sleep } from '@tutti/conformance/internal';
import { checkTransport } from './transport.js';

setFlagsFromString('--expose-gc');
const collect = runInNewContext('gc');
const MIB = 2 ** 20;

async function usage(comm) {
  await comm.barrier();
  collect();
  await sleep(100);
  collect();
  await comm.barrier();
  return process.memoryUsage();
}

/** Runs `work` once to reach a steady state, and then again. */
async function growth(comm, work) {
  await work(0.3);
  const before = await usage(comm);
  await work(1);
  const after = await usage(comm);
  return { heap: (after.heapUsed - before.heapUsed) / MIB, rss: (after.rss - before.rss) / MIB };
}

const JOBS = {
  collectives: (comm, { count, blocking }) =>
    growth(comm, async (share) => {
      const data = new Float32Array(2);
      for (let i = 0; i < share * count; i++) {
        if (blocking) comm.allReduce(data).waitSync();
        else await comm.allReduce(data);
      }
    }),

  splits: (comm) =>
    growth(comm, async (share) => {
      const data = new Float32Array(40_000);
      for (let i = 0; i < share * 1000; i++) {
        const part = await comm.split({ color: 0, key: i % 2 ? comm.rank : -comm.rank });
        await part.allReduce(data);
        await part.close();
      }
    }),

  /** Each would keep its stages, if a rank did not move them from one to the next. */
  async dups(comm, count) {
    const data = new Float32Array(100_000);
    const before = await usage(comm);
    for (let i = 0; i < count; i++) ok((await (await comm.dup()).allReduce(data.fill(i))).at(-1) === 2 * i, 'it sums');
    return ((await usage(comm)).rss - before.rss) / MIB;
  },

  /** The process's peak beyond what it held with the buffers filled. */
  async huge(comm, bytes) {
    const data = new Float32Array(bytes / 4);
    fillPeriodic(data, 0, data.length, (i) => i + comm.rank);
    const before = await usage(comm);
    await comm.allReduce(data);
    const extra = (process.resourceUsage().maxRSS * 1024 - before.rss) / MIB;
    for (let i = 0, phase = 0; i < data.length; i++, phase = phase + 1 === PERIOD ? 0 : phase + 1) {
      if (data[i] !== 2 * phase + 1) ok(false, `element ${i} is ${2 * phase + 1}`);
    }
    return extra;
  },
};

export default (comm, [name, argument]) => JOBS[name](checkTransport(comm), argument);
