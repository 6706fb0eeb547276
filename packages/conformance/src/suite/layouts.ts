/** Every collective, at the lengths and in the memory where implementations go wrong. */
import type { AlgorithmName, Communicator } from '@tutti/core';
import { exercise, exerciseAll, COLLECTIVE_NAMES, COLLECTIVES, type ArrayCollective } from './exercise.js';
import { equal, ok, throws } from './expect.js';
import type { Scenarios } from './scenario.js';
import { sleep } from './timing.js';

const BUFFERS = ['plain', 'alloc', 'mixed'] as const;
const PLACES = ['in', 'out', 'fresh'] as const;
const ALGORITHMS: Record<ArrayCollective, AlgorithmName[]> = {
  allReduce: ['direct', 'rs-ag', 'bruck', 'ring', 'halving-doubling', 'binomial'],
  reduce: ['direct', 'sliced', 'binomial', 'chain'],
  broadcast: ['direct', 'binomial', 'chain'],
  allGather: ['direct', 'bruck', 'ring'],
  gather: ['direct', 'binomial'],
  scatter: ['direct', 'binomial'],
  reduceScatter: ['direct', 'bruck', 'ring'],
  allToAll: ['direct', 'bruck'],
  scan: ['direct', 'sliced', 'chain'],
  exclusiveScan: ['direct', 'sliced', 'chain'],
};
const REORDERS: AlgorithmName[] = ['ring', 'halving-doubling', 'binomial'];

/** The block lengths at which `explain` changes its answer. */
function thresholds(comm: Communicator, collective: ArrayCollective): number[] {
  const blocks = COLLECTIVES[collective].splits ? comm.size : 1;
  const choice = (count: number): string => comm.explain(collective, { dtype: 'f32', count: count * blocks }).algorithm;
  const found: number[] = [];
  for (let low = 1; low < 2 ** 17; low *= 2) {
    let below = low;
    let above = 2 * low;
    if (choice(below) === choice(above)) continue;
    while (above - below > 1) {
      const middle = (below + above) >> 1;
      if (choice(middle) === choice(below)) below = middle;
      else above = middle;
    }
    found.push(above);
  }
  return found;
}

export const layouts: Scenarios = {
  async 'empty, short and prime lengths, in every kind of buffer and place'(comm) {
    for (const count of [0, 1, comm.size - 1, comm.size + 1, 9, 67, 1031]) {
      for (const buffers of BUFFERS)
        for (const place of PLACES) await exerciseAll(comm, { count, buffers, place, root: count });
    }
  },

  async 'lengths around each threshold of the selection'(comm) {
    for (const collective of COLLECTIVE_NAMES) {
      for (const count of thresholds(comm, collective).flatMap((at) => [at - 1, at, at + 1])) {
        for (const buffers of BUFFERS) await exercise(comm, { collective, count, buffers, place: PLACES[count % 3] });
      }
    }
  },

  async 'lengths around the windows and chunks of long data'(comm) {
    for (const [i, count] of [32_749, 32_768, 32_771, 131_071, 131_101].entries()) {
      for (const buffers of ['alloc', BUFFERS[2 * (i % 2)]] as const)
        await exerciseAll(comm, { count, buffers, place: PLACES[i % 2], offset: i });
    }
  },

  async 'an allReduce of 2,500,000 elements reduces every one'(comm) {
    for (const buffers of ['plain', 'alloc'] as const)
      await exercise(comm, { collective: 'allReduce', count: 2_500_000, buffers, place: 'in' });
  },

  async 'bytes at odd offsets and odd lengths'(comm) {
    for (const count of [3, 31, 33, 4099, 70_001]) {
      for (const buffers of BUFFERS) await exerciseAll(comm, { dtype: 'u8', count, buffers, offset: 3 });
    }
  },

  async 'variable counts, empty blocks among them'(comm) {
    for (const count of [1, 10, 5003]) {
      for (const place of PLACES) await exerciseAll(comm, { count, uneven: true, place, buffers: 'mixed' });
    }
    for (const collective of ['allGather', 'reduceScatter', 'allToAll'] as const)
      await exercise(comm, { collective, count: 280_003, uneven: true });
  },

  async 'each algorithm, forced'(comm) {
    for (const collective of COLLECTIVE_NAMES) {
      const { reduces, splits, joins } = COLLECTIVES[collective];
      for (const algorithm of ALGORITHMS[collective]) {
        const dtype = reduces && REORDERS.includes(algorithm) ? 'i32' : 'f32';
        for (const [i, count] of [0, 1, comm.size + 1, 1031, splits || joins ? 140_009 : 700_001].entries()) {
          await exercise(comm, {
            collective,
            algorithm,
            dtype,
            count,
            root: i,
            place: PLACES[i % 2],
            buffers: 'mixed',
          });
        }
        await exercise(comm, { collective, algorithm, dtype, count: 101, op: 'preMulSum', place: 'in' });
        if (collective !== 'allToAll' || algorithm === 'direct')
          await exercise(comm, { collective, algorithm, dtype, count: 101, uneven: true });
      }
    }
    await comm.barrier({ algorithm: 'dissemination' });
  },

  async 'reproducible: false allows any order, and every rank still gets the same bits'(comm) {
    for (const algorithm of REORDERS) {
      const options = { algorithm, reproducible: false };
      for (const op of ['sum', 'avg'] as const)
        await exercise(comm, { collective: 'allReduce', count: 1031, flavour: 'exact', op, ...options });
      const sums = await comm.allReduce(
        Float32Array.from({ length: 1031 }, (_, i) => Math.sin(i + 1000 * comm.rank)),
        options,
      );
      equal(sums, await comm.broadcast(sums.slice(), { root: 0 }));
      throws(() => comm.allReduce(sums, { algorithm }), 'ERR_INVALID_ARGUMENT', algorithm, 'reproducible: false');
    }
  },

  async 'what explain names can be forced'(comm) {
    for (const count of [2, 100_000]) {
      const { algorithm, reason } = comm.explain('allReduce', { dtype: 'f32', count });
      ok(reason.length > 10, 'there is a reason');
      ok(algorithm !== 'nccl', 'a call on arrays is not for NCCL');
      await exercise(comm, { collective: 'allReduce', count, algorithm });
    }
  },

  async 'an output that overlaps its input in part'(comm) {
    for (const length of [5, 50_000]) {
      const whole = comm.alloc('i32', length + 1);
      whole.forEach((_, i) => {
        whole[i] = i + comm.rank;
      });
      const out = await comm.allReduce(whole.subarray(0, length), { out: whole.subarray(1), op: 'max' });
      ok(
        out.every((value, i) => value === i + comm.size - 1),
        'the input was read before it was written over',
      );
    }
  },

  async 'no rank leaves a barrier before the last has entered'(comm) {
    for (const algorithm of [undefined, 'dissemination'] as const) {
      const late = comm.rank === comm.size - 1;
      if (late) await sleep(30);
      const entered = Date.now();
      await comm.barrier({ algorithm });
      const left = Date.now();
      ok((await comm.allReduce(entered, { op: 'max' })) <= left, 'the barrier held');
    }
  },
};
