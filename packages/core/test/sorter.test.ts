// The kernels that sort a shuffle's rows, in worlds that are too large to launch, and at the edges of vectors and tiles.
import { expect, test } from 'vitest';
import { Batches } from '../dist/features/shuffle/batches.js';
import { NumberColumn } from '../dist/features/shuffle/column.js';
import { tileRowsFor } from '../dist/features/shuffle/sorter.js';
import { TYPES } from '../dist/data/dtypes.js';

const SIZES = [1, 2, 3, 12, 13, 300, 4096];
const mix = (row) => Math.imul(row ^ (row >>> 7), 0x9e3779b1) >>> 9;

test.each(SIZES)('rows of every width reach each of %i ranks in order', (size) => {
  const tile = tileRowsFor(size, TYPES.f64.bytes);
  for (const rows of [1, 3, 15, 16, 17, tile, 2 * tile + 21]) {
    // The second tile has rows for one rank only.
    const to = new Int32Array(rows).map((_, row) => (Math.floor(row / tile) === 1 ? size - 1 : mix(row) % size));
    const wanted = Array.from({ length: size }, () => []);
    to.forEach((rank, row) => wanted[rank].push(row));
    const columns = [TYPES.u8, TYPES.u16, TYPES.u32, TYPES.f64].map((type) => {
      const values = new type.Array(rows).map((_, row) => mix(row + type.bytes) / 3);
      return new NumberColumn(type.name, values, type);
    });
    const batches = new Batches(columns, to, size, 2 ** 30);
    expect(batches.rowsByRank(0).map(({ picks }) => picks.join())).toEqual(wanted.map((list) => list.join()));
    const got = columns.map(({ values }) => wanted.map(({ length }) => new values.constructor(length)));
    const targets = got.map((parts) => parts.map(({ buffer }) => new Uint8Array(buffer)));
    batches.distribute(0, columns, targets);
    columns.forEach(({ values }, k) =>
      expect(got[k].join(';')).toBe(wanted.map((list) => list.map((row) => values[row])).join(';')),
    );
  }
});

test.each(SIZES)('of %i ranks, a bad destination is found whatever its low bits are', (size) => {
  for (const bad of [size, -1, -256, 2 ** 8 * size, 2 ** 16, -(2 ** 31)]) {
    for (const row of [0, 15, 36]) {
      const to = new Int32Array(37).fill(bad, row, row + 1);
      expect(() => new Batches([], to, size, 2 ** 20)).toThrow(`\`destinations[${row}]\``);
    }
  }
});
