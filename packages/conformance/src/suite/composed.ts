/** Collectives of several rounds, and communicators made from others. */
import { encode, F16Bits, type Collectives, type Communicator } from '@tutti/core';
import { reduce } from '../reference/arithmetic.js';
import { valueAt } from '../reference/data.js';
import type { Value } from '../reference/values.js';
import { exerciseAll } from './exercise.js';
import { equal, ok, rejects, throws } from './expect.js';
import { messages } from './messages.js';
import { range, ranksOf, type Scenarios } from './scenario.js';

/** Runs every kind of collective, and some messages, once. */
export async function tour(comm: Communicator): Promise<void> {
  for (const count of [5, 20_011]) await exerciseAll(comm, { count, buffers: 'mixed' });
  await exerciseAll(comm, { count: 9, uneven: true });
  await messages['any source and any tag'](comm);
  equal(
    await comm.allGatherObject(`r${comm.rank}`),
    ranksOf(comm).map((rank) => `r${rank}`),
  );
  await comm.barrier();
}

export const composed: Scenarios = {
  async 'allGatherV and allToAllV'(comm) {
    const { rank } = comm;
    const ranks = ranksOf(comm);
    const run = (from: number, length: number): number[] => Array.from({ length }, (_, i) => 100 * from + i);
    equal(await comm.allGatherV(Int32Array.from(run(rank, rank))), {
      data: ranks.flatMap((from) => run(from, from)),
      counts: ranks,
    });
    const countOf = (from: number, to: number): number => (from + 2 * to) % 3;
    const block = (from: number, to: number): number[] => run(10 * from + to, countOf(from, to));
    equal(
      await comm.allToAllV(
        Float32Array.from(ranks.flatMap((to) => block(rank, to))),
        ranks.map((to) => countOf(rank, to)),
      ),
      {
        data: ranks.flatMap((from) => block(from, rank)),
        counts: ranks.map((from) => countOf(from, rank)),
      },
    );
  },

  async 'objects travel by structured clone'(comm) {
    const root = comm.size - 1;
    const value = {
      map: new Map([[1n, new Set([-0])]]),
      when: new Date(5) as Date | string,
      half: encode('f16', [1]),
      heap: comm.alloc('f32', 2).fill(3),
      none: undefined,
      error: new TypeError('kept'),
      self: {},
    };
    value.self = value;
    const handle = comm.broadcastObject(comm.rank === root ? value : undefined, { root });
    value.when = 'changed after the call';
    const copy = await handle;
    ok(
      copy !== value &&
        copy.self === copy &&
        copy.half instanceof F16Bits &&
        copy.error instanceof TypeError &&
        'none' in copy,
      'it is a clone',
    );
    equal([[...copy.map.get(1n)!], +copy.when, copy.heap, copy.heap.buffer.byteLength], [[0], 5, [3, 3], 8]);
    const long = (rank: number): string => 'é'.repeat(rank * 70_001);
    equal(await comm.gatherObject(long(comm.rank), { root }), comm.rank === root ? ranksOf(comm).map(long) : undefined);
    equal(
      await comm.allGatherObject(undefined),
      ranksOf(comm).map(() => undefined),
    );
    throws(() => comm.allGatherObject({ run() {} }), 'ERR_INVALID_ARGUMENT', '`value`', 'cloned');
  },

  async 'objects keep their views joined at any depth, and refuse shared memory of the user'(comm) {
    const root = comm.size - 1;
    const depth = 20_000;
    interface Nest {
      next?: Nest;
      views?: Float32Array[];
    }
    const arrays = [new Float32Array(4), comm.alloc('f32', 4)];
    let value: Nest = { views: arrays.flatMap((flat) => [flat.fill(comm.rank), flat.subarray(2)]) };
    for (let i = 0; i < depth; i++) value = { next: value };
    let copy = await comm.broadcastObject(value, { root });
    let found = 0;
    for (; copy.next !== undefined; copy = copy.next) found++;
    const [plain, ofPlain, inHeap, ofHeap] = copy.views!;
    [plain[3], inHeap[2]] = [-1, -2];
    equal([found, ofPlain, ofHeap, inHeap.buffer.byteLength], [depth, [root, -1], [-2, root], 16]);
    if (typeof SharedArrayBuffer === 'undefined') return;
    const shared = new Int32Array(new SharedArrayBuffer(4));
    throws(() => comm.allGatherObject({ shared }), 'ERR_INVALID_ARGUMENT', 'SharedArrayBuffer', 'slice()');
    throws(() => comm.sendObject(shared, { to: 0 }), 'ERR_INVALID_ARGUMENT', 'SharedArrayBuffer');
  },

  async 'allReduceBucketed gives what one call for each buffer would'(comm) {
    for (const bucketBytes of [undefined, 64, 5000]) {
      const dtypes = Array.from({ length: 30 }, (_, k) => (['f32', 'bf16', 'i64', 'f32', 'u8'] as const)[k % 5]);
      const list = dtypes.map((dtype, k) => {
        const array = comm.alloc(dtype, k === 3 ? 1500 : (k * 7) % 40);
        array.forEach((_, i) => {
          array[i] = valueAt(dtype, 'mixed', k, comm.rank, i);
        });
        return k % 2 ? array : array.slice();
      });
      ok((await comm.allReduceBucketed(list, { bucketBytes })) === list, 'it resolves to the list');
      const sumAt = (k: number, i: number): Value =>
        reduce(
          dtypes[k],
          'sum',
          ranksOf(comm).map((rank) => valueAt(dtypes[k], 'mixed', k, rank, i)),
        );
      equal(
        list,
        list.map((array, k) => range(array.length).map((i) => sumAt(k, i))),
      );
    }
    equal(await comm.allReduceBucketed([]), []);
    const op = comm.preMulSum(2, 'i32');
    const handle = comm.allReduceBucketed([Int32Array.of(1), Int32Array.of(2)], { op, bucketBytes: 4 });
    await op.dispose();
    equal(await handle, [[2 * comm.size], [4 * comm.size]]);
  },

  async 'compose holds one place in the order'(comm) {
    const data = Float64Array.of(comm.rank + 1);
    let kept!: Collectives;
    const composed = comm.compose({ name: 'normalise', signature: { length: 1 }, writes: [data] }, function* (inner) {
      kept = inner;
      const [total, most] = (yield [inner.allReduce(data[0]), inner.allReduce(data[0], { op: 'max' })]) as number[];
      const [, { value }] = (yield [
        inner.sendObject(most, { to: (inner.rank + 1) % inner.size }),
        inner.recvObject({ from: 'any' }),
      ]) as [void, { value: number }];
      data[0] /= total;
      yield inner.allReduce(data, { op: 'max' });
      return [value, (yield inner.allGatherObject('nested')) as string[]];
    });
    equal(await comm.allReduce(1), comm.size);
    ok(composed.done, 'it finished before the next call');
    equal([await composed, data], [[comm.size, ranksOf(comm).map(() => 'nested')], [2 / (comm.size + 1)]]);
    throws(() => kept.barrier(), 'ERR_CLOSED');
  },

  async 'a body that throws fails every rank, and their finally blocks run'(comm) {
    let cleaned = false;
    const handle = comm.compose({ name: 'fragile' }, function* (inner) {
      try {
        yield inner.barrier();
        if (inner.rank === 0) throw new Error('snapped');
        yield inner.barrier();
      } finally {
        cleaned = true;
      }
    });
    equal((await rejects(handle, 'ERR_ABORTED', 'fragile', 'snapped')).ranks, [0]);
    ok(cleaned, 'finally ran');
  },

  async 'a body that waits for the outer communicator is an error, not a deadlock'(comm) {
    const handle = comm.compose({ name: 'stuck' }, function* () {
      yield comm.barrier();
    });
    await rejects(handle, 'ERR_ABORTED', 'inner');
  },

  async 'split orders by key, and everything works on it with the parent in use'(comm) {
    const { rank } = comm;
    const part = await comm.split({ color: rank === 2 ? null : rank % 2, key: -rank });
    const members = ranksOf(comm)
      .filter((other) => other !== 2 && other % 2 === rank % 2)
      .reverse();
    equal(
      part && [part.rank, part.size, part.parentRanks],
      rank === 2 ? null : [members.indexOf(rank), members.length, members],
    );
    await Promise.all([tour(comm), part && tour(part)]);
    await comm.close();
    if (part !== null) equal(await part.allGather(Int32Array.of(rank)), members);
    await part?.close();
  },

  async 'each dup has its own order, and its own failure'(comm) {
    const a = await comm.dup();
    const b = await comm.dup();
    const calls = [() => a.allReduce(1), () => b.allReduce(10)];
    const results = await Promise.all((comm.rank % 2 ? calls.reverse() : calls).map((call) => call()));
    equal(
      results.sort((x, y) => x - y),
      [comm.size, 10 * comm.size],
    );
    await comm.barrier();
    a.abort();
    equal(await b.allReduce(1), comm.size);
    await Promise.all([a.close(), b.close()]);
  },

  async 'shrink leaves out a rank that has closed, whichever it is, and everything works on the rest'(comm) {
    for (const leaver of new Set(comm.size === 1 ? [-1] : [0, comm.size - 1])) {
      const whole = await comm.dup();
      if (comm.rank !== leaver) {
        if (leaver >= 0) equal((await rejects(whole.barrier(), 'ERR_PEER_LOST')).ranks, [leaver]);
        const rest = await whole.shrink();
        equal(
          rest.parentRanks,
          ranksOf(comm).filter((rank) => rank !== leaver),
        );
        equal(rest.parentRanks?.[rest.rank], comm.rank);
        await tour(rest);
        await rest.close();
      }
      await whole.close();
    }
  },
};
