import { loadCheckpoint, perRank, saveCheckpoint, sharded } from '@tutti/checkpoint';
import fc from 'fast-check';
import { expect, test } from 'vitest';
import { scratchFolder } from '../../../tools/conformance/harness/processes.js';
import { blank, expectedIn, filled, sameBytes, sequence } from './cells.js';
import { errorOf, MIB, onFiles, onRanks } from './world.js';

/** A layout is a grid that is split along one axis or as Tutti likes, or for one axis a distributed array. */
function make(comm, dtype, shape, layout) {
  if (typeof layout === 'string') return comm.array(dtype, shape[0], { layout });
  const ranks = shape.map((_, axis) => (layout.axis === undefined || axis === layout.axis % shape.length ? 0 : 1));
  return comm.grid(dtype, shape, {
    ranks,
    ghosts: shape.map((length) => (length >= comm.size ? (layout.ghosts ?? 0) : 0)),
  });
}

/** Saves each case in one layout, and checks it in the other. */
async function move(cases, savers, loaders) {
  const folder = scratchFolder();
  const makeAll = (comm, side) => Promise.all(cases.map((one) => make(comm, one.dtype, one.shape, one[side])));
  await onRanks(savers, async (comm) =>
    saveCheckpoint(comm, folder, { all: (await makeAll(comm, 'from')).map(filled) }),
  );
  await onRanks(loaders, async (comm) => {
    const all = (await makeAll(comm, 'to')).map(blank);
    await loadCheckpoint(comm, folder, { all });
    expect(cases.filter((_, i) => !sameBytes(all[i].local, expectedIn(all[i], i)))).toEqual([]);
  });
}

test.each([
  [1, 4],
  [4, 6],
  [6, 4],
  [3, 3],
  [5, 1],
])('seeded grids and distributed arrays go from %i ranks to %i, in any layout', async (savers, loaders) => {
  const grid = fc.record({ axis: fc.option(fc.nat(3), { nil: undefined }), ghosts: fc.nat(1) });
  const cases = fc.array(fc.integer({ min: 1, max: 13 }), { minLength: 1, maxLength: 4 }).chain((shape) => {
    const layout = shape.length > 1 ? grid : fc.oneof(grid, fc.constant('block'), fc.constant('cyclic'));
    return fc.record({
      shape: fc.constant(shape),
      dtype: fc.constantFrom('u8', 'bf16', 'f32', 'i64'),
      from: layout,
      to: layout,
    });
  });
  const always = [
    { dtype: 'f32', shape: [0], from: 'cyclic', to: 'block' },
    { dtype: 'i64', shape: [101], from: 'cyclic', to: 'cyclic' },
  ];
  await move([...always, ...fc.sample(cases, { seed: savers, numRuns: 40 })], savers, loaders);
});

test.each([
  ['rows as rows', 'f32', [3001, 1499], { axis: 0, ghosts: 1 }, { axis: 0 }],
  ['rows as columns', 'f64', [131, 127, 129], { axis: 0 }, { axis: 2, ghosts: 1 }],
  ['columns as rows', 'i16', [2999, 3001], { axis: 1, ghosts: 1 }, { axis: 0, ghosts: 1 }],
  ['blocks as cyclic', 'i64', [2 * MIB + 3], 'block', 'cyclic'],
  ['cyclic as cyclic', 'f32', [4 * MIB + 1], 'cyclic', 'cyclic'],
  ['cyclic as blocks', 'f64', [2 * MIB + 5], 'cyclic', 'block'],
])('a load of %s on other ranks reads each byte about once', async (_, dtype, shape, from, to) => {
  let read = 0;
  onFiles('readv', async (run) => {
    const result = await run();
    read += result.bytesRead;
    return result;
  });
  await move([{ dtype, shape, from, to }], 2, 3);
  const bytes = shape.reduce((a, b) => a * b, Number(dtype.slice(1)) / 8);
  expect(read / bytes).toBeGreaterThanOrEqual(1);
  expect(read / bytes).toBeLessThan(1.26);
});

test('sharded fields load as their own parts, as blocks, or in the lengths that are asked for', async () => {
  const folder = scratchFolder();
  const lengths = [MIB + 3, 0, 2 * MIB, 5];
  const length = 3 * MIB + 8;
  const partOf = (all, rank) =>
    sequence(
      Int32Array,
      all[rank],
      1,
      all.slice(0, rank).reduce((a, b) => a + b, 0),
    );
  await onRanks(4, (comm) =>
    saveCheckpoint(comm, folder, { a: { m: sharded(partOf(lengths, comm.rank)) }, none: sharded(new Int8Array(0)) }),
  );
  const block = Math.ceil(length / 3);
  for (const expected of [lengths, [block, block, length - 2 * block], [length]])
    await onRanks(expected.length, async (comm) => {
      const { a, none } = await loadCheckpoint(comm, folder);
      expect([sameBytes(a.m, partOf(expected, comm.rank)), none]).toEqual([true, new Int8Array(0)]);
    });
  await onRanks(2, async (comm) => {
    const asked = [7, length - 7];
    const m = comm.alloc('i32', asked[comm.rank]);
    const { a } = await loadCheckpoint(comm, folder, { a: { m: sharded(m) } });
    expect([a.m === m, sameBytes(m, partOf(asked, comm.rank))]).toEqual([true, true]);
    const cyclic = await comm.array('i32', length, { layout: 'cyclic' });
    await loadCheckpoint(comm, folder, { a: { m: cyclic } });
    expect(sameBytes(cyclic.local, expectedIn(cyclic, 1))).toBe(true);
  });
});

test('a typed array is filled in place, and gets the whole of a grid', async () => {
  const folder = scratchFolder();
  await onRanks(2, async (comm) => {
    const field = filled(await comm.grid('f64', [5, 6], { ranks: [1, 0], ghosts: 1 }));
    const own = perRank({ residual: sequence(Float32Array, 3, comm.rank) });
    await saveCheckpoint(comm, folder, { field, byName: new Map([['w', sequence(Int16Array, 9)]]), own });
    const into = {
      field: new Float64Array(30),
      byName: new Map([['w', new Int16Array(9)]]),
      own: { residual: new Float32Array(3) },
    };
    const loaded = await loadCheckpoint(comm, folder, into);
    expect(into).toEqual({
      field: sequence(Float64Array, 30),
      byName: new Map([['w', sequence(Int16Array, 9)]]),
      own: own.value,
    });
    expect(loaded.byName.get('w')).toBe(into.byName.get('w'));
  });
});

test('a distributed array is saved with the writes that any rank has started', async () => {
  const folder = scratchFolder();
  await onRanks(2, async (comm) => {
    const table = await comm.array('i32', 1000);
    if (comm.rank === 1) {
      await new Promise(setImmediate);
      void table.write(0, sequence(Int32Array, 1000));
    }
    await saveCheckpoint(comm, folder, { table });
    expect((await loadCheckpoint(comm, folder, { table: new Int32Array(1000) })).table).toEqual(
      sequence(Int32Array, 1000),
    );
  });
});

test('what does not fit is named, and nothing is written', async () => {
  const folder = scratchFolder();
  const flat = new Float32Array(8);
  await onRanks(3, async (comm) =>
    saveCheckpoint(comm, folder, {
      field: filled(await comm.grid('f32', [4, 6])),
      seed: perRank(comm.rank),
      flat,
      half: flat.subarray(4),
    }),
  );
  await onRanks(2, async (comm) => {
    const field = await comm.grid('f32', [4, 6]);
    const messageOf = async (into, omit = ['seed']) =>
      (await errorOf(loadCheckpoint(comm, folder, into, { omit }))).message;
    expect(await messageOf({ field }, [])).toMatch(
      /^ERR_CHECKPOINT: .*`seed` was saved by perRank\(\) on 3 ranks, and cannot be loaded on 2/,
    );
    expect(await messageOf({})).toContain('`field` was saved from a grid or a distributed array of f32 x [4, 6]');
    expect(await messageOf({ field: await comm.grid('f32', [6, 4]) })).toContain(
      'as f32 x [4, 6], but `into` has f32 x [6, 4]',
    );
    expect(await messageOf({ field: await comm.grid('i32', [4, 6]) })).toContain('but `into` has i32 x [4, 6]');
    expect(await messageOf({ field, feld: new Int8Array(1) })).toContain(
      '`into` has `feld`, but the checkpoint has no',
    );
    expect(await messageOf({ field, half: new Float32Array(4) })).toContain('`half` was saved as a view of `flat`');
    expect(field.local.every((cell) => cell === 0)).toBe(true);
    expect(Object.keys(await loadCheckpoint(comm, folder, {}, { omit: ['seed', 'field'] }))).toEqual(['flat', 'half']);
  });
});
