// Jobs for `launch`, chosen by `data.job`.
import { compute, sleep, tour } from '@tutti/conformance/internal';
import { init, launch, serveRank } from '@tutti/core';

const FAULTS = {
  throws: () => Promise.reject(Object.assign(new RangeError('snapped'), { detail: 7 })),
  'throws in a timer': () =>
    new Promise(() =>
      setTimeout(() => {
        throw new RangeError('snapped');
      }),
    ),
  'leaves a rejection': () => new Promise(() => void Promise.reject(new RangeError('snapped'))),
  closes: () => new Promise(() => self.close()),
};

const JOBS = {
  facts: (comm, { payload }) => ({
    rank: comm.rank,
    payload,
    blocking: comm.capabilities.blocking,
    algorithm: comm.explain('allReduce', { dtype: 'f32', count: 1e6 }).algorithm,
    heap: comm.alloc('f32', 2).fill(comm.rank),
  }),

  async fails(comm, { fault, victim }) {
    await comm.barrier();
    if (comm.rank === victim) await FAULTS[fault]();
    await comm.barrier();
  },

  /** The victim is gone in the middle of long collectives, for which the others block where they can. */
  async survives(comm, { victim }) {
    const data = comm.alloc('f32', 500_000);
    try {
      for (let step = 0; ; step++) {
        const handle = comm.allReduce(data);
        if (comm.rank === victim && step === 3) await FAULTS.closes();
        await (comm.capabilities.blocking ? handle.waitSync() : handle);
      }
    } catch ({ code, ranks }) {
      const rest = await comm.shrink();
      await tour(rest);
      await rest.close();
      return { code, ranks, survivors: rest.parentRanks };
    }
  },

  /** Rank 0 sends, closes and is terminated, all while rank 1 is away from its event loop. */
  async slow(comm) {
    await comm.barrier();
    if (comm.rank === 0) return void (await comm.sendObject('last words', { to: 1 }));
    compute(600);
    await sleep(0);
    return (await comm.recvObject({ from: 0 })).value;
  },

  async long(comm) {
    const data = Uint32Array.from({ length: 6_000_000 }, (_, i) => i * (comm.rank + 1));
    await comm.allReduce(data);
    return data.every((value, i) => value === 3 * i);
  },

  ignores(comm) {
    comm.allReduce(new Float32Array(1 + comm.rank));
  },

  initsAgain: () => init(),

  nests: (comm, { inner }) =>
    inner
      ? comm.allReduce(1)
      : launch(() => new Worker(self.location.href, { type: 'module' }), {
          ranks: 2,
          data: { job: 'nests', inner: true },
        }),
};

serveRank((comm, data) => JOBS[data.job](comm, data));
