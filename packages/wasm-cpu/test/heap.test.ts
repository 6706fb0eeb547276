import { init } from '@tutti/core';
import fc from 'fast-check';
import { expect, test } from 'vitest';

test('blocks never overlap, and come zeroed however they were left', async () => {
  const comm = await init();
  const action = fc.record({
    length: fc.oneof(fc.nat(100), fc.nat(40_000), fc.nat(300_000)),
    drop: fc.option(fc.nat(), { freq: 2 }),
  });
  const property = fc.property(fc.array(action, { maxLength: 60, size: 'max' }), (actions) => {
    const live = [];
    const free = ([array, mark]) => {
      expect(array.findIndex((byte) => byte !== mark)).toBe(-1);
      comm.free(array);
    };
    actions.forEach(({ length, drop }, i) => {
      const array = comm.alloc('u8', length);
      expect([array.findIndex(Boolean), array.byteOffset % 64]).toEqual([-1, 0]);
      live.push([array.fill(i + 1), i + 1]);
      if (drop !== null) free(live.splice(drop % live.length, 1)[0]);
    });
    live.forEach(free);
  });
  fc.assert(property, { seed: 8, numRuns: 25 });
  await comm.close();
});

test('a full heap refuses at once, still runs collectives at its top, and recovers', async () => {
  const comm = await init();
  const huge = comm.alloc('f32', 1000 * 2 ** 20);
  expect(() => comm.alloc('f32', 100 * 2 ** 20)).toThrow(/ERR_OUT_OF_MEMORY.*4 GiB/);
  for (const length of [2, 100_001]) {
    const top = huge.subarray(-length).fill(3);
    expect(top.byteOffset).toBeGreaterThan(2 ** 31);
    const out = comm.alloc('f32', length);
    expect((await comm.allReduce(top, { out, op: 'avg' })).every((value) => value === 3)).toBe(true);
    expect((await comm.allGather(out)).at(-1)).toBe(3);
    comm.free(out);
  }
  comm.free(huge);
  expect(comm.alloc('f32', 2 ** 20).byteOffset).toBe(huge.byteOffset);
  await comm.close();
});
