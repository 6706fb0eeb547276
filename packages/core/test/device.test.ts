import { decode, encode, init } from '@tutti/core';
import { afterAll, expect, test } from 'vitest';

const comm = await init();
const { device } = comm;
afterAll(() => comm.close());

test('upload, write, read and subarray count in elements', async () => {
  const buffer = await device.upload(BigInt64Array.of(1n, 2n, 3n, 4n));
  await device.write(buffer.subarray(1, -1), BigInt64Array.of(-7n), 1);
  expect([buffer.dtype, buffer.length, buffer.byteLength, buffer.device]).toEqual(['i64', 4, 32, device]);
  expect(await device.read(buffer, 1, 2)).toEqual(BigInt64Array.of(2n, -7n));
  expect(
    decode('bf16', await device.read(await device.upload(Uint16Array.from(encode('bf16', [3])), { dtype: 'bf16' })))[0],
  ).toBe(3);
});

test('reduce folds into a part of the destination, even from an overlapping source', async () => {
  const buffer = await device.upload(Int16Array.from({ length: 40 }, (_, i) => i));
  await device.reduce('sum', buffer, buffer, { offset: 1, length: 38 });
  expect([...(await device.read(buffer))]).toEqual(
    Array.from({ length: 40 }, (_, i) => (i === 0 || i === 39 ? i : 2 * i - 1)),
  );
});

test('supports knows which ops fit', () => {
  expect([
    device.supports('f16'),
    device.supports('u8', 'xor'),
    device.supports('f32', 'xor'),
    device.supports('f128'),
  ]).toEqual([true, true, false, false]);
});

test('bad arguments are refused before anything changes', async () => {
  const [buffer, gone] = [await device.upload(Float32Array.of(1, 2)), device.alloc('f32', 2)];
  const view = gone.subarray(1);
  gone.dispose();
  gone.dispose();
  const other = await init();
  for (const [call, named] of [
    [() => device.write(buffer, new Float32Array(2), 1), 'length'],
    [() => device.write(buffer, new Int32Array(1)), 'holds i32'],
    [() => device.read(buffer, 3), 'offset'],
    [() => device.read(view), 'disposed'],
    [() => comm.allReduce(gone), 'disposed'],
    [() => device.read(other.device.alloc('f32', 1)), 'this device'],
    [() => device.reduce('avg', buffer, buffer), 'op'],
    [() => device.reduce('xor', buffer, buffer), 'integers'],
    [() => device.reduce('sum', device.alloc('i32', 2), buffer), 'i32'],
  ]) {
    expect(call).toThrow(new RegExp(`ERR_INVALID_ARGUMENT.*${named}`));
  }
  expect(await device.read(buffer)).toEqual(Float32Array.of(1, 2));
  await other.close();
});
