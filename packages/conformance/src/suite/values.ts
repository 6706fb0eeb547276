/** Collectives of single numbers, and of a list or a fold of objects. */
import { equal, ok, rejects, throws } from './expect.js';
import { illTyped, ranksOf, repeated, type Scenarios } from './scenario.js';

export const values: Scenarios = {
  async 'broadcast and allGather take a number or a bigint'(comm) {
    const { rank, size } = comm;
    const numbers = [-0, NaN, 0.1, -Infinity, 2 ** 53];
    const bigints = [-(2n ** 63n), 2n ** 63n - 1n, 0n];
    // All are started before any is awaited, so that each must keep its own number.
    const handles = ranksOf(comm).flatMap((root) => [
      comm.broadcast(numbers[rank % 5], { root }),
      comm.allGather(numbers[(rank + root) % 5]),
      comm.broadcast(bigints[rank % 3], { root, algorithm: 'direct' }),
      comm.allGather(bigints[(rank + root) % 3]),
    ]);
    const results = await Promise.all(handles);
    equal(
      results,
      ranksOf(comm).flatMap((root) => [
        numbers[root % 5],
        ranksOf(comm).map((from) => numbers[(from + root) % 5]),
        bigints[root % 3],
        ranksOf(comm).map((from) => bigints[(from + root) % 3]),
      ]),
    );
    ok(results[1] instanceof Float64Array && results[3] instanceof BigInt64Array, 'allGather gives typed arrays');
    const out = new Float64Array(size);
    ok((await comm.allGather(rank, { out })) === out, 'it resolves to `out`');
    equal(out, ranksOf(comm));
    const inside = comm.compose({ name: 'numbers' }, function* (inner) {
      return (yield [inner.broadcast(rank + 5, { root: 0 }), inner.allGather(BigInt(rank))]) as unknown;
    });
    equal(await inside, [5, ranksOf(comm).map(BigInt)]);
    throws(() => comm.broadcast(2n ** 63n, { root: 0 }), 'ERR_INVALID_ARGUMENT', 'broadcast: `data` must fit i64');
    throws(() => comm.allGather(-(2n ** 64n)), 'ERR_INVALID_ARGUMENT', 'allGather: `data` must fit i64');
    throws(() => comm.broadcast(1, { root: size }), 'ERR_INVALID_ARGUMENT', '`root`');
    if (size > 1)
      await rejects(
        rank === 0 ? comm.broadcast(1n, { root: 0 }) : comm.broadcast(0, { root: 0 }),
        'ERR_MISMATCH',
        'i64',
        'f64',
      );
  },

  async 'scatterObject and allToAllObject give each rank its own clones'(comm) {
    const { rank, size } = comm;
    const valueOf = (from: number, to: number): unknown =>
      [undefined, { from, to, big: BigInt(to) }, `${from} é`.repeat(from === 1 ? 40_001 : to), Int16Array.of(from, to)][
        (from + to) % 4
      ];
    const list = ranksOf(comm).map((to) => valueOf(rank, to));
    const handles = [
      comm.allToAllObject(list),
      comm.scatterObject(rank === size - 1 ? list : undefined, { root: size - 1 }),
      comm.scatterObject(list, { root: 0, algorithm: 'direct' }),
    ];
    list.fill('changed after the call');
    equal(await Promise.all(handles), [
      ranksOf(comm).map((from) => valueOf(from, rank)),
      valueOf(size - 1, rank),
      valueOf(0, rank),
    ]);
    const own = new Map([[rank, new Date(rank)]]);
    const clone = (await comm.allToAllObject(repeated(size, own)))[rank];
    ok(clone !== own && +clone.get(rank)! === rank, 'what stays on a rank is cloned too');
    const code = 'ERR_INVALID_ARGUMENT';
    throws(() => comm.allToAllObject([...list, 1]), code, '`list`', `an Array of ${size + 1}`);
    throws(() => comm.scatterObject(undefined, { root: rank }), code, '`list`', 'undefined');
    throws(() => comm.allToAllObject(list.with(-1, Symbol())), code, `\`list[${size - 1}]\` cannot be cloned`);
  },

  async 'allReduceObject folds in rank order, and every rank gets the same result'(comm) {
    const { rank } = comm;
    const nested = ranksOf(comm)
      .map(String)
      .reduce((left, right) => `(${left} ${right})`);
    equal(await comm.allReduceObject(`${rank}`, (left, right) => `(${left} ${right})`), nested);
    const own = [rank];
    const append = (left: number[], right: number[]): number[] => {
      left.push(...right);
      return left;
    };
    equal([await comm.allReduceObject(own, append), own], [ranksOf(comm), [rank]]);
    const random = await comm.allReduceObject(0, () => Math.random() + rank);
    equal(await comm.allGather(random), repeated(comm.size, random));
    const inside = comm.compose({ name: 'objects' }, function* (inner) {
      const lists = (yield inner.allToAllObject(repeated(comm.size, own))) as number[][];
      return (yield inner.allReduceObject(
        (yield inner.scatterObject(lists, { root: 0 })) as number[],
        append,
      )) as unknown;
    });
    equal(await inside, ranksOf(comm));
    throws(() => comm.allReduceObject(1, illTyped('sum')), 'ERR_INVALID_ARGUMENT', '`merge`');
    throws(
      () =>
        comm.allReduceObject(
          1,
          illTyped(async () => await Promise.resolve(1)),
        ),
      'ERR_INVALID_ARGUMENT',
      'async',
    );
    if (comm.size === 1) return;
    const merges: [() => unknown, string][] = [
      [() => JSON.parse('no') as unknown, 'JSON'],
      [() => Symbol(), 'the result of `merge` cannot be cloned'],
    ];
    for (const [merge, cause] of merges) {
      const other = await comm.dup();
      await rejects(other.allReduceObject<unknown>(1, merge), 'ERR_ABORTED', 'rank 0 failed in allReduceObject', cause);
      await other.close();
    }
  },

  async "the communicator's device reads into an array"({ device }) {
    const buffer = await device.upload(Int32Array.of(1, 2, 3, 4));
    const whole = new Int32Array(4);
    const part = whole.subarray(1, 3);
    ok((await device.readInto(buffer, part, 2)) === part, 'it resolves to the array');
    equal(
      [whole, await device.readInto(buffer, new Int32Array(3))],
      [
        [0, 3, 4, 0],
        [1, 2, 3],
      ],
    );
    buffer.dispose();
  },
};
