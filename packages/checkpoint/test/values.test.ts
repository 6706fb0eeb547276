import { cpSync } from 'node:fs';
import { join } from 'node:path';
import { fileURLToPath, pathToFileURL } from 'node:url';
import { loadCheckpoint, perRank, saveCheckpoint, sharded } from '@tutti/checkpoint';
import fc from 'fast-check';
import { expect, test } from 'vitest';
import { scratchFolder } from '../../../tools/conformance/harness/processes.js';
import { blank, expectedIn, sameBytes, sequence } from './cells.js';
import { commonFields, ownValue, sampleState } from './sample.js';
import { errorOf, indexOf, MIB, namesIn, onRanks } from './world.js';

/** Saves on three ranks, and gives what the second of two loads. */
async function roundTrip(state) {
  const folder = scratchFolder();
  await onRanks(3, (comm) => saveCheckpoint(comm, folder, state));
  return (await onRanks(2, (comm) => loadCheckpoint(comm, folder)))[1];
}

function expectSample(folder, size) {
  return onRanks(size, async (comm) => {
    const into = {
      field: blank(await comm.grid('f64', [4, 7], { ghosts: 1, ranks: [0, 1] })),
      table: blank(await comm.array('i32', 10)),
    };
    const { moments, own, field, table, ...common } = await loadCheckpoint(comm, folder, into, {
      omit: size === 3 ? [] : ['own'],
    });
    expect(common).toStrictEqual(commonFields());
    expect((await comm.allGatherV(moments)).data).toEqual(sequence(Float32Array, 11, 2));
    expect(own).toStrictEqual(size === 3 ? ownValue(comm.rank) : undefined);
    expect([field === into.field, table === into.table]).toEqual([true, true]);
    expect([field.local, table.local]).toEqual([expectedIn(field, 3), expectedIn(table, 4)]);
    expect(new Set(Object.values(common.joined).map((view) => view.buffer)).size).toBe(1);
    expect([common.cycle.self === common.cycle, common.map.has(common.cycle)]).toEqual([true, true]);
  });
}

test.each([1, 3, 4])('every kind of value that three ranks saved loads on %i', async (size) => {
  const folder = scratchFolder();
  await onRanks(3, async (comm) => saveCheckpoint(comm, folder, await sampleState(comm)));
  await expectSample(folder, size);
});

test.each([2, 3])('the kept checkpoint of version 1 loads on %i ranks, and can be saved on top of', async (size) => {
  const folder = scratchFolder();
  cpSync(fileURLToPath(new URL('fixtures/v1', import.meta.url)), folder, { recursive: true });
  await expectSample(folder, size);
  await onRanks(size, (comm) => saveCheckpoint(comm, folder, { step: 42 }));
  expect(namesIn(folder)).toEqual(['checkpoint-000001', 'checkpoint-000002']);
});

test('a folder that is missing or empty has no checkpoint, and a load does not make it', async () => {
  const folder = scratchFolder();
  const found = await onRanks(2, (comm) =>
    Promise.all([loadCheckpoint(comm, folder), loadCheckpoint(comm, join(folder, 'a/b'))]),
  );
  expect([found.flat(), namesIn(folder)]).toEqual([Array(4).fill(undefined), []]);
});

test('seeded values load as structuredClone copies them', async () => {
  const options = { withBigInt: true, withDate: true, withMap: true, withSet: true, withBoxedValues: true };
  const more = { withSparseArray: true, withTypedArray: true, withNullPrototype: true, stringUnit: 'binary' } as const;
  const state = fc.sample(fc.anything({ ...options, ...more }), { seed: 31, numRuns: 500 });
  expect(await roundTrip(state)).toStrictEqual(structuredClone(state));
});

test('seeded views of one buffer keep their bytes, and those that overlap stay joined', async () => {
  const Class = fc.constantFrom(Uint8Array, Int16Array, Float32Array, BigInt64Array, DataView);
  const views = fc.array(fc.tuple(Class, fc.nat(63), fc.nat(24)), { minLength: 1, maxLength: 6 });
  const state = fc.sample(views, { seed: 31, numRuns: 300 }).map((list, seed) => {
    const { buffer } = sequence(Uint8Array, 96, seed);
    const made = list.map(([View, at, bytes]) => {
      const width = View.BYTES_PER_ELEMENT ?? 1;
      return new View(buffer, at - (at % width), Math.floor(bytes / width));
    });
    return { views: made, buffer: seed % 5 === 0 ? buffer : undefined };
  });
  const loaded = await roundTrip(state);
  expect(loaded).toStrictEqual(state);
  for (const [n, { views: saved, buffer }] of state.entries())
    for (const [i, a] of saved.entries()) {
      const got = loaded[n].views;
      if (buffer) expect([got[i].buffer === loaded[n].buffer, got[i].byteOffset]).toEqual([true, a.byteOffset]);
      for (const [j, b] of saved.entries())
        if (a.byteOffset <= b.byteOffset && b.byteOffset < a.byteOffset + a.byteLength)
          expect([got[i].buffer === got[j].buffer, got[j].byteOffset - got[i].byteOffset]).toEqual([
            true,
            b.byteOffset - a.byteOffset,
          ]);
    }
});

test('odd keys are kept, and their arrays get names of their own', async () => {
  const keys = ['', '__proto__', '__metadata__', 'a.b', 'a.b~2', '../x', 'own@0', '\0\n"', '\ud800', '\udc00', 'state'];
  const long = ['k'.repeat(300), 'k'.repeat(301)];
  const stateOf = (own) => ({
    ...Object.fromEntries([...keys, ...long].map((key, i) => [key, Int32Array.of(i)])),
    a: { b: Int32Array.of(-1) },
    own,
  });
  const folder = scratchFolder();
  await onRanks(2, async (comm) => {
    const path = await saveCheckpoint(comm, folder, stateOf(perRank(Int8Array.of(comm.rank))));
    const loaded = await loadCheckpoint(comm, folder);
    expect(Object.entries(loaded)).toEqual(Object.entries(stateOf(Int8Array.of(comm.rank))));
    expect(Object.getPrototypeOf(loaded)).toBe(Object.prototype);
    expect(new Set(indexOf(path).arrays.map(({ name }) => name)).size).toBe(keys.length + long.length + 3);
  });
});

test('errors, a deep list, and thousands of short arrays', async () => {
  let list = null;
  for (let i = 0; i < 30_000; i++) list = { i, next: list };
  const many = Array.from({ length: 3000 }, (_, i) => sequence(i % 2 ? Uint8Array : Float64Array, i % 50, i));
  const errors = [new RangeError('far', { cause: 3n }), new DOMException('gone', 'AbortError')];
  const loaded = await roundTrip({ list, many, errors });
  let length = 0;
  for (let node = loaded.list; node !== null; node = node.next) if (node.i === 29_999 - length) length++;
  expect([length, loaded.many.every((array, i) => sameBytes(array, many[i]))]).toEqual([30_000, true]);
  const facts = (error) => [error.constructor, error.name, error.message, error.stack, error.cause];
  expect(loaded.errors.map(facts)).toEqual(errors.map(facts));
});

test('arrays that all ranks have are written once, in even shares, from the heap too', async () => {
  const folder = scratchFolder();
  const [long, other] = [sequence(Float32Array, 2 * MIB + 5, 1), sequence(Uint8Array, MIB + 1, 2)];
  const [path] = await onRanks(3, (comm) => {
    const inHeap = comm.alloc('f32', long.length);
    inHeap.set(long);
    return saveCheckpoint(comm, pathToFileURL(folder), { other, long: comm.rank === 1 ? long : inHeap, again: other });
  });
  const sizes = indexOf(path).files.map(({ bytes, headerBytes }) => bytes - headerBytes);
  expect(sizes.reduce((a, b) => a + b)).toBe(long.byteLength + other.length);
  expect(Math.max(...sizes)).toBeLessThanOrEqual(4 * MIB + 1);
  const [loaded] = await onRanks(1, (comm) => loadCheckpoint(comm, folder));
  expect([sameBytes(loaded.long, long), sameBytes(loaded.other, other), loaded.again === loaded.other]).toEqual([
    true,
    true,
    true,
  ]);
});

test.each([
  ['step', (rank) => ({ a: 1, step: Math.min(rank, 1) }), [1, 2]],
  ['model.bias', (rank) => ({ model: { bias: new Float32Array(MIB).fill(Number(rank === 2), MIB - 1) } }), [2]],
  ['extra', (rank) => (rank === 1 ? { a: 1, extra: 2 } : { a: 1 }), [1]],
  ['extra', (rank) => (rank === 0 ? { a: 1, extra: 2 } : { a: 1 }), [1, 2]],
  ['list', (rank) => ({ list: [0, rank === 1 ? -0 : 0] }), [1]],
  ['part', (rank) => ({ part: sharded(rank === 2 ? new Int32Array(1) : new Float32Array(1)) }), [2]],
  ['seed', (rank) => ({ seed: rank === 0 ? perRank(1) : 1 }), [1, 2]],
])('`%s` that differs by rank is named, and nothing is saved', async (name, stateOf, ranks) => {
  const folder = scratchFolder();
  for (const error of await onRanks(3, (comm) => errorOf(saveCheckpoint(comm, folder, stateOf(comm.rank)))))
    expect(error).toMatchObject({
      code: 'ERR_MISMATCH',
      ranks,
      message: expect.stringContaining(`\`${name}\` differs`),
    });
  expect(namesIn(folder)).toEqual([]);
});

test('wrong arguments are refused, and the communicator goes on', async () => {
  const folder = scratchFolder();
  await onRanks(2, async (comm) => {
    const [freed, closed, grid] = [comm.alloc('f32', 4), await comm.grid('f32', [4]), await comm.grid('f32', [4])];
    const ofOne = await (await comm.split({ color: comm.rank })).grid('f32', [4]);
    comm.free(freed);
    await closed.close();
    const save = (state, options) => errorOf(saveCheckpoint(comm, folder, state, options));
    const refusals = [
      [await save({ a: { f() {} } }), '`a.f` cannot be saved: a function'],
      [await save({ url: new URL('file:///a') }), '`url` cannot be saved'],
      [await save({ pending: Promise.resolve() }), '`pending` cannot be saved'],
      [await save({ freed }), '`freed` cannot be saved: an array has been freed'],
      [await save({ window: await comm.window('f32', 1) }), 'whose data lies elsewhere'],
      [await save({ buffer: comm.device.alloc('f32', 1) }), 'whose data lies elsewhere'],
      [
        await save({ own: perRank({ grid }) }),
        '`own.grid` cannot be saved: a grid or a distributed array cannot be inside',
      ],
      [await save({ ofOne }), '`ofOne` must be spread over the same ranks'],
      [await save(3), '`state` must be an object'],
      [await save({}, { keep: 0 }), '`keep` must be an integer'],
      [await save({}, { kep: 1 }), 'there is no option `kep`'],
      [await save({}, { timeoutMs: -1 }), '`timeoutMs` must be'],
      [await errorOf(saveCheckpoint(comm, '', {})), '`folder` must be a path'],
      [await errorOf(saveCheckpoint(comm, 's3://bucket/a', {})), '`folder` must be a path'],
      [await errorOf(saveCheckpoint(undefined, folder, {})), '`comm` must be a communicator'],
      [await errorOf(loadCheckpoint(comm, folder, { omit: ['a'] })), 'Options are the fourth argument'],
      [await errorOf(loadCheckpoint(comm, folder, {}, { omit: 'a' })), '`omit` must be an Array'],
    ];
    for (const [error, text] of refusals)
      expect(error).toMatchObject({ code: 'ERR_INVALID_ARGUMENT', message: expect.stringContaining(text) });
    expect((await save({ closed })).code).toBe('ERR_CLOSED');
    expect(() => sharded([1])).toThrow('must be a typed array');
    expect(() => comm.allGatherObject(perRank(1))).toThrow('perRank() marks a field for saveCheckpoint');
    expect([await comm.allReduce(1), namesIn(folder)]).toEqual([2, []]);
  });
});
