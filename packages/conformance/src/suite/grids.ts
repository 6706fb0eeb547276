/** `comm.grid`. Expected values come from each cell's place in the whole grid. */
import type { Communicator, Grid, GridOptions } from '@tutti/core';
import { hash } from '../reference/data.js';
import { equal, ok, rejects, throws } from './expect.js';
import { illTyped, range, ranksOf, type Scenarios } from './scenario.js';

type Kind = 'u8' | 'i16' | 'f32' | 'f64';

const UNTOUCHED = 127;
const product = (numbers: readonly number[]): number => numbers.reduce((all, one) => all * one, 1);
const valueAt = (index: number, step: number): number => hash(index, step, 0) % 127;

/** Visits each cell of a block with `ghosts` around it: where it is in `local`, and on each axis in the block. */
function eachCell(
  u: Grid<Kind>,
  ghosts: readonly number[],
  visit: (at: number, cell: readonly number[]) => void,
): void {
  const cell = u.shape.map(() => 0);
  const walk = (axis: number, at: number): void => {
    if (axis === cell.length) return visit(at, cell);
    for (cell[axis] = -ghosts[axis]; cell[axis] < u.shape[axis] + ghosts[axis]; cell[axis]++)
      walk(axis + 1, at + cell[axis] * u.strides[axis]);
  };
  walk(0, u.offset);
}

/** A cell's index in the whole grid, after wrapping round. */
function wholeIndex({ start, wholeShape }: Grid<Kind>, cell: readonly number[]): number {
  return wholeShape.reduce((index, length, axis) => index * length + ((start[axis] + cell[axis] + length) % length), 0);
}

function fill(u: Grid<Kind>, step: number): void {
  const { local } = u;
  local.fill(UNTOUCHED);
  eachCell(u, [0, 0, 0, 0], (at, cell) => {
    local[at] = valueAt(wholeIndex(u, cell), step);
  });
}

/** Checks every cell of `local`. The ghosts of which `isFilled` is false must be untouched. */
function check(
  u: Grid<Kind>,
  ghosts: readonly number[],
  step: number,
  isFilled: (cell: readonly number[]) => boolean,
): void {
  const { local, shape } = u;
  let cells = 0;
  eachCell(u, ghosts, (at, cell) => {
    const isOwn = cell.every((index, axis) => index >= 0 && index < shape[axis]);
    const expected = isOwn || isFilled(cell) ? valueAt(wholeIndex(u, cell), step) : UNTOUCHED;
    if (local[at] !== expected)
      throw new Error(
        `cell [${cell.join()}] of [${shape.join()}] in [${u.wholeShape.join()}] is ${local[at]}, not ${expected}`,
      );
    cells++;
  });
  equal(cells, local.length);
}

async function exchangeAndCheck(
  comm: Communicator,
  dtype: Kind,
  shape: number[],
  options: GridOptions & { ghosts: number[]; periodic: boolean[] },
): Promise<void> {
  const { ghosts, periodic, corners = true } = options;
  const u = await comm.grid(dtype, shape, options);
  equal(await comm.allReduce(product(u.shape)), product(shape));
  const isFilled = (cell: readonly number[]): boolean =>
    cell.every(
      (index, axis) => periodic[axis] || (u.start[axis] + index >= 0 && u.start[axis] + index < shape[axis]),
    ) &&
    (corners || cell.filter((index, axis) => index < 0 || index >= u.shape[axis]).length === 1);
  for (const step of range(3)) {
    fill(u, step);
    await u.exchange();
    check(u, ghosts, step, isFilled);
  }
  await u.close();
}

export const grids: Scenarios = {
  async "a grid's ghosts are filled, on seeded shapes of one to four axes"(comm) {
    for (const seed of range(comm.size > 5 ? 4 : 12)) {
      const below = (salt: number, limit: number): number => hash(seed, salt, comm.size) % limit;
      const axes = range(1 + (seed % 4));
      const ghosts = axes.map((axis) => below(axis, axes.length > 2 ? 2 : 3) + Number(below(axis + 4, 4) > 0));
      const long = below(8, axes.length);
      const shape = axes.map(
        (axis) => Math.max(1, ghosts[axis]) * (axis === long ? comm.size : 1) + below(axis + 9, 4),
      );
      const periodic = axes.map((axis) => below(axis + 13, 3) > 0);
      await exchangeAndCheck(comm, (['f64', 'u8', 'f32', 'i16'] as const)[below(17, 4)], shape, {
        ghosts,
        periodic,
        corners: below(18, 4) > 0,
      });
    }
  },

  async 'a grid with long faces is exchanged, whichever axis is split'(comm) {
    const { size } = comm;
    for (const axis of size > 5 ? [0] : range(3)) {
      const ranks = range(3).map((other) => (other === axis ? size : 1));
      const shape = ranks.map((count, other) => (other === axis ? count + 1 : 47 + other));
      await exchangeAndCheck(comm, 'f64', shape, { ghosts: [1, 1, 1], periodic: [true, true, true], ranks });
    }
  },

  async 'a grid is split so that the least data moves, and says where its block is'(comm) {
    const { rank, size } = comm;
    const u = await comm.grid('i64', [3, 1000 * size + 1], { ghosts: 2 });
    equal([u.ranks, u.coords, u.wholeShape, u.dtype], [[1, size], [0, rank], [3, 1000 * size + 1], 'i64']);
    equal(
      [u.start, u.shape],
      [
        [0, 1000 * rank + Math.min(rank, 1)],
        [3, rank === 0 ? 1001 : 1000],
      ],
    );
    equal([u.strides, u.offset, u.local.length], [[u.shape[1] + 4, 1], 2 * (u.shape[1] + 4) + 2, 7 * (u.shape[1] + 4)]);
    ok(
      u.local.every((cell) => cell === 0n),
      'it is zeroed',
    );
    const square = await comm.grid('f32', [100, 100], { ghosts: 1 });
    const columns = ranksOf(comm).findLast((one) => (one + 1) ** 2 <= size && size % (one + 1) === 0)! + 1;
    equal(square.ranks, [size / columns, columns]);
    for (const axis of range(2)) {
      const line = await square.along(axis);
      equal([line.rank, line.size], [square.coords[axis], square.ranks[axis]]);
      equal(
        await line.allGatherObject(square.coords),
        range(line.size).map((coord) => square.coords.with(axis, coord)),
      );
      await line.close();
    }
  },

  async 'a grid is copied to another split, gathered and scattered'(comm) {
    const { rank, size } = comm;
    // In the first shape some ranks have no cells. In the last, rows are long enough to be copied once.
    for (const [dtype, shape] of [
      ['u8', [2, 3]],
      ['i16', [7, 5, 11]],
      ['f64', [size > 5 ? 40 : 130, 301]],
    ] as const) {
      const only = (axis: number): number[] => shape.map((_, other) => (other === axis ? 0 : 1));
      const ghosts = shape.map((_, axis) => Number(axis > 0));
      const u: Grid<Kind> = await comm.grid(dtype, shape, { ranks: only(0), ghosts });
      const v: Grid<Kind> = await comm.grid(dtype, shape, { ranks: only(shape.length - 1) });
      for (const step of range(2)) {
        fill(u, step);
        await u.copyTo(v);
        check(v, [0, 0, 0], step, () => false);
        u.local.fill(UNTOUCHED);
        await v.copyTo(u);
        await u.copyTo(u);
        check(u, ghosts, step, () => false);
      }
      const root = size - 1;
      const expected = range(product(shape)).map((index) => valueAt(index, 1));
      equal(await u.gather({ root }), rank === root ? expected : undefined);
      const out = comm.alloc(dtype, expected.length);
      equal((await v.gather({ root, out })) === out, rank === root);
      await v.close();
      for (const whole of [out, out.slice()]) {
        u.local.fill(UNTOUCHED);
        await u.scatter(rank === root ? whole : undefined, { root });
        check(u, ghosts, 1, () => false);
      }
      await u.close();
    }
  },

  async 'a repeated copyTo waits for a late rank, and notices ranks that copy different grids'(comm) {
    const { rank, size } = comm;
    // The first grid has cells only on rank 0.
    const u: Grid<Kind> = await comm.grid('f64', [1, 3 * size], { ranks: [0, 1] });
    const v: Grid<Kind> = await comm.grid('f64', [1, 3 * size], { ranks: [1, 0] });
    await u.copyTo(v);
    await v.copyTo(u);
    fill(u, 1);
    if (rank === 0 && size > 1) await comm.recvObject({ from: 1 });
    const handle = u.copyTo(v);
    if (rank === 1) {
      for (const grid of [u, v]) throws(() => grid.close(), 'ERR_BUFFER_BUSY', 'copyTo');
      await comm.sendObject(0, { to: 0 });
    }
    await handle;
    check(v, [0, 0], 1, () => false);
    await comm.barrier();
    if (size > 1)
      await rejects(rank === 0 ? v.copyTo(u) : u.copyTo(v), 'ERR_MISMATCH', 'grid 1 to grid 2', 'grid 2 to grid 1');
  },

  async 'a grid refuses bad arguments, blocks thinner than their ghosts, and use after its close'(comm) {
    const { size } = comm;
    const refuses = (shape: unknown, options: unknown, ...texts: string[]): unknown =>
      throws(() => comm.grid('f64', illTyped(shape), illTyped(options)), 'ERR_INVALID_ARGUMENT', ...texts);
    for (const shape of [8, [], [1, 1, 1, 1, 1]]) refuses(shape, {}, '1 to 4 axes');
    refuses([8, -1], {}, '`shape[1]`');
    refuses([8], { ghost: 1 }, 'no option `ghost`');
    refuses([8], { ghosts: 0.5 }, '`ghosts`');
    refuses([8, 8], { periodic: [true] }, '`periodic`', '2 axes');
    refuses([8], { periodic: 1 }, '`periodic`', 'true or false');
    refuses([8], { ranks: size }, '`ranks` must list');
    if (size > 1) refuses([8, 8], { ranks: [1, 1] }, `${size} ranks`);
    refuses([2 * size - 1], { ghosts: 2 }, 'thinner than its ghosts', 'Axis 0');
    throws(() => comm.grid('f64', [2 ** 20, 2 ** 20]), 'ERR_OUT_OF_MEMORY');

    const u = await comm.grid('f64', [size, 4]);
    const other = await comm.grid('f64', [size, 5]);
    throws(() => u.copyTo(other), 'ERR_INVALID_ARGUMENT', `f64 x [${size}, 4]`, `f64 x [${size}, 5]`);
    throws(() => u.copyTo(illTyped(u.local)), 'ERR_INVALID_ARGUMENT', 'must be a grid');
    throws(() => u.scatter(new Float64Array(3), { root: comm.rank }), 'ERR_INVALID_ARGUMENT', `${4 * size} elements`);
    throws(() => u.along(2), 'ERR_INVALID_ARGUMENT', '`axis`');
    const { local } = u;
    throws(() => comm.free(local), 'ERR_INVALID_ARGUMENT');
    await u.close();
    for (const use of [() => u.local, () => u.exchange(), () => other.copyTo(u), () => u.gather({ root: 0 })])
      throws(use, 'ERR_CLOSED', 'the grid is closed');
    throws(() => comm.allReduce(local), 'ERR_INVALID_ARGUMENT', 'freed');
    if (size > 1)
      await rejects(
        comm.grid('f64', [40], { periodic: comm.rank === 0 }),
        'ERR_MISMATCH',
        'periodic [true]',
        'periodic [false]',
      );
  },
};
