/** Results that go into room which the program gives, wide columns, and the `reduce` of a number. */
import { hash } from '../reference/data.js';
import { equal, ok, throws } from './expect.js';
import { illTyped, range, ranksOf, type Scenarios } from './scenario.js';

export const room: Scenarios = {
  async 'allGatherV and allToAllV fill the start of their room, or give a new array if it has too little'(comm) {
    const { rank, size } = comm;
    const gathered = ranksOf(comm).flatMap((from) => range(from + 1).map((i) => 10 * from + i));
    const swapped = ranksOf(comm).flatMap((from) => range(rank + 1).map(() => 100 * from + rank));
    const sendCounts = ranksOf(comm).map((to) => to + 1);
    const blocks = Int32Array.from(ranksOf(comm).flatMap((to) => range(to + 1).map(() => 100 * rank + to)));
    const calls = [
      [
        gathered,
        (out: Int32Array) =>
          comm.allGatherV(
            Int32Array.from(range(rank + 1), (i) => 10 * rank + i),
            { out },
          ),
      ],
      [swapped, (out: Int32Array) => comm.allToAllV(blocks, sendCounts, { out })],
    ] as const;
    for (const [expected, call] of calls) {
      // Ranks differ in whether they have enough.
      for (const turn of range(3)) {
        const spare = ((rank + turn) % 3) - 1;
        const out = (
          turn === 0 ? comm.alloc('i32', expected.length + spare) : new Int32Array(expected.length + spare)
        ).fill(-1);
        const { data } = await call(out);
        equal(data, expected);
        equal(out, spare < 0 ? expected.slice(1).fill(-1) : [...expected, ...range(spare).fill(-1)]);
        equal(data.buffer === out.buffer && data.byteOffset === out.byteOffset, spare >= 0);
      }
      throws(() => call(illTyped(new Float32Array(size))), 'ERR_INVALID_ARGUMENT', '`out` must hold i32');
    }
  },

  async 'shuffle moves wide columns, into room or into new arrays'(comm) {
    const { rank, size } = comm;
    for (const [rows, width] of [
      [50, 3],
      [size > 5 ? 300 : 9000, 33],
      [3, size > 5 ? 40 : 70_000],
    ]) {
      const route = (from: number, row: number): number => hash(from, row, width) % size;
      const arrivals = ranksOf(comm).flatMap((from) =>
        range(rows)
          .filter((row) => route(from, row) === rank)
          .map((row) => from * rows + row),
      );
      const cellOf =
        (ids: number[]) =>
        (_: unknown, i: number): number =>
          (ids[Math.floor(i / width)] + 7 * (i % width)) % 251;
      const ids = range(rows).map((row) => rank * rows + row);
      const columns = {
        id: Int32Array.from(ids),
        bytes: { data: new Uint8Array(rows * width).map(cellOf(ids)), width },
        point: { data: new Float64Array(rows * width).map(cellOf(ids)), width },
        name: ids.map(String),
      };
      const out = {
        id: new Int32Array(arrivals.length + 1).fill(-1),
        point: comm.alloc('f64', Math.max(0, arrivals.length * width - (rank % 2))),
      };
      const got = await comm.shuffle(
        columns,
        range(rows).map((row) => route(rank, row)),
        { out },
      );
      equal([got.id, out.id, got.name], [arrivals, [...arrivals, -1], arrivals.map(String)]);
      const expected = cellOf(arrivals);
      for (const { data, width: given } of [got.bytes, got.point])
        ok(
          given === width &&
            data.length === arrivals.length * width &&
            data.every((cell, i) => cell === expected(cell, i)),
          `rows of ${width} arrive whole`,
        );
      if (arrivals.length > 0) equal(got.point.data.byteOffset === out.point.byteOffset, rank % 2 === 0);
      comm.free(out.point);
    }
  },

  async 'shuffle refuses room that does not suit its columns, and widths that do not fit'(comm) {
    const key = new Int32Array(4);
    const destinations = new Int32Array(4);
    const refuses = (columns: unknown, out: unknown, ...texts: string[]): unknown =>
      throws(
        () => comm.shuffle(illTyped(columns), destinations, { out: illTyped(out) }),
        'ERR_INVALID_ARGUMENT',
        ...texts,
      );
    refuses({ key }, new Int32Array(4), '`out`', 'must be an object');
    refuses({ key }, { kye: new Int32Array(4) }, '`kye`');
    refuses({ key }, { key: new Float32Array(4) }, '`out.key` must hold i32');
    for (const shared of [key.subarray(3), destinations])
      refuses({ key }, { key: shared }, '`out.key` must not share memory');
    refuses({ key: { data: key, width: 3 } }, undefined, 'no whole number of rows of 3');
    refuses({ key: { data: key, width: 0 } }, undefined, '`key.width`');
    await comm.barrier();
  },

  async 'reduce gives the root the reduction of a number'(comm) {
    const { rank, size } = comm;
    for (const root of [0, size - 1]) {
      const results = [comm.reduce(rank + 0.5, { root }), comm.reduce(2n ** 60n + BigInt(rank), { root, op: 'max' })];
      equal(
        await Promise.all(results),
        rank === root ? [size ** 2 / 2, 2n ** 60n + BigInt(size - 1)] : [undefined, undefined],
      );
    }
    throws(
      () => comm.reduce(1, illTyped({ root: 0, out: new Float64Array(1) })),
      'ERR_INVALID_ARGUMENT',
      'single number',
    );
  },
};
