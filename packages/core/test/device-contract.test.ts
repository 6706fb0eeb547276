import { plainDevice, toyLibrary } from '@tutti/conformance/internal';
import { init, tensorDevice } from '@tutti/core';
import { checkDevice } from '@tutti/core/device-contract';
import fc from 'fast-check';
import { expect, test } from 'vitest';

test('the host device, a tensor device and one written from the interface keep the contract', async () => {
  const comm = await init();
  const [{ adapter, live }, plain] = [toyLibrary(), plainDevice()];
  expect(await checkDevice(comm.device)).toContain("f8e5m2: reduce has 'prod'");
  expect(await checkDevice(tensorDevice(adapter))).toContain("i64: reduce has 'xor'");
  expect(await checkDevice(plain)).toHaveLength(5 * 7);
  expect([live.size, plain.live]).toEqual([0, 0]);
  await comm.close();
});

test.each([
  ['write', (write) => (buffer, array) => write(buffer, array, 0), 'write and read take offsets'],
  ['reduce', (reduce) => (op, from, to) => reduce(op, from, to), "reduce has 'sum'"],
  [
    'read',
    (read) => (buffer, offset, length) => read(buffer, offset, length).catch(() => []),
    'took a read past the end',
  ],
  ['supports', () => () => false, 'supports no dtype'],
])('the contract finds a broken %s', async (method, spoil, complaint) => {
  const device = plainDevice();
  device[method] = spoil(device[method]);
  await expect(checkDevice(device)).rejects.toThrow(complaint);
});

test('an imported or exported tensor never changes, and neither call downloads', async () => {
  const { adapter, make, live, counts } = toyLibrary();
  const [comm, device] = [await init(), tensorDevice(adapter)];
  const tensor = make('f32', Float32Array.of(1, 2, 3));
  const buffer = device.import(tensor);
  const before = device.export(buffer.subarray(1));
  expect(counts.downloads).toBe(0);
  await comm.allReduce(buffer, { op: comm.preMulSum(2, 'f32') });
  const after = device.export(buffer);
  buffer.dispose();
  expect([...live]).toEqual([tensor, before, after]);
  expect([tensor, before, after].map(({ values }) => values.join())).toEqual(['1,2,3', '2,3', '2,4,6']);
  await comm.close();
});

test('import refuses what it cannot hold, and tensorDevice an incomplete adapter', () => {
  const { adapter, make } = toyLibrary();
  const device = tensorDevice(adapter);
  for (const [call, complaint] of [
    [() => device.import(toyLibrary().make('f32', new Float32Array(1))), /live tensor of toy/],
    [() => device.import(make('bool', new Uint8Array(1))), /dtype bool.*only u8, i32/],
    [() => device.import(make('f32', new Float32Array(4), [2, 2])), /shape \[2, 2\]/],
    [() => device.export(tensorDevice(adapter).alloc('f32', 1)), /of this device/],
    [() => device.alloc('f16', 1), /ERR_UNSUPPORTED.*no f16/],
    [() => device.reduce('prod', device.alloc('f32', 1), device.alloc('f32', 1)), /ERR_UNSUPPORTED.*'prod' for f32/],
    [() => tensorDevice({ ...adapter, slice: undefined, name: 1 }), /lacks name, slice/],
  ]) {
    expect(call).toThrow(complaint);
  }
});

test('a tensor device holds what a plain array does after any writes and reductions', async () => {
  const place = fc.nat(30);
  const action = fc.record({ from: place, to: place, length: fc.nat(10), reduces: fc.boolean() });
  const property = fc.asyncProperty(fc.array(action, { maxLength: 30 }), async (actions) => {
    const { adapter, live } = toyLibrary();
    const device = tensorDevice(adapter);
    const [buffer, model] = [device.alloc('i32', 40), new Int32Array(40)];
    for (const { from, to, length, reduces } of actions) {
      const values = model.slice(from, from + length).map((value, i) => (reduces ? value + model[to + i] : from + i));
      model.set(values, to);
      if (reduces) await device.reduce('sum', buffer.subarray(from), buffer, { offset: to, length });
      else await device.write(buffer, values, to);
    }
    expect(await device.read(buffer)).toEqual(model);
    buffer.dispose();
    expect(live.size).toBe(0);
  });
  await fc.assert(property, { seed: 7, numRuns: 100 });
});

test('many small writes hold a bounded number of tensors', async () => {
  const { adapter, live } = toyLibrary();
  const device = tensorDevice(adapter);
  const buffer = device.alloc('i32', 1100);
  for (let i = 0; i < 1100; i++) await device.write(buffer, Int32Array.of(i), i);
  expect(live.size).toBeLessThan(100);
  expect(await device.read(buffer)).toEqual(Int32Array.from({ length: 1100 }, (_, i) => i));
});
