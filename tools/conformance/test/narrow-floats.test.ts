import { bitsOf, hash, NARROW, reduce, same, store, valueOf } from '@tutti/conformance/internal';
import { decode, encode, init } from '@tutti/core';
import { afterAll, describe, expect, test } from 'vitest';

const comm = await init();
afterAll(() => comm.close());

test('known values, from the formats themselves', () => {
  expect([...encode('f16', [1.9999, 65504, 65519.99, 65520, 2 ** -24, 2 ** -25, -0])]).toEqual([
    0x4000, 0x7bff, 0x7bff, 0x7c00, 1, 0, 0x8000,
  ]);
  expect([...encode('bf16', [1, 257, 259, 1 + 2 ** -8 + 2 ** -40])]).toEqual([0x3f80, 0x4380, 0x4382, 0x3f81]);
  expect([...decode('f8e4m3', encode('f8e4m3', [448, 1e9, -Infinity, NaN, 2 ** -9]))]).toEqual([
    448,
    448,
    -448,
    NaN,
    2 ** -9,
  ]);
  expect([...decode('f8e5m2', encode('f8e5m2', [57344, 1e300, -Infinity, NaN]))]).toEqual([
    57344,
    57344,
    -Infinity,
    NaN,
  ]);
});

test('bad arguments are named', () => {
  expect(() => encode('f32', [1])).toThrow(/`dtype`/);
  expect(() => encode('f16', [1, '2'])).toThrow(/`numbers\[1\]`/);
  expect(() => encode('f16', encode('f16', [1]))).toThrow(/bits/);
  expect(() => decode('f16', encode('bf16', [1]))).toThrow(/`bits` holds bf16/);
});

describe.each(NARROW)('%s', (dtype) => {
  const codes = [...Array(2 ** bitsOf(dtype)).keys()];
  const arrayOf = (list) => encode(dtype, list).map((_, i) => list[i]);

  test('every code decodes exactly, and every value at or beside a tie encodes to nearest even', () => {
    const values = codes.map((code) => valueOf(dtype, code));
    expect(decode(dtype, arrayOf(codes)).every((value, code) => Object.is(value, values[code]))).toBe(true);
    const near = values.flatMap((value, i) => [
      value,
      ...[1, 1 - 2 ** -50, 1 + 2 ** -50].map((nudge) => (nudge * (value + values[i + 1])) / 2),
    ]);
    const encoded = encode(dtype, near);
    expect(near.filter((value, i) => !same(dtype, encoded[i], store(dtype, value)))).toEqual([]);
  });

  // All pairs of 8-bit codes. Each 16-bit code with a near code, where sums tie, and with an arbitrary one.
  const pairs = codes.flatMap((a) =>
    (codes.length === 256 ? codes : [a ^ (hash(a) & 0x8fff), hash(a, 1) % 65_536]).map((b) => [a, b]),
  );
  test.each(['sum', 'prod', 'min', 'max'])("the kernels' %s of every code matches the reference", async (op) => {
    const [left, right] = await Promise.all(
      [0, 1].map((side) => comm.device.upload(arrayOf(pairs.map((pair) => pair[side])))),
    );
    await comm.device.reduce(op, right, left);
    const results = await comm.device.read(left);
    expect(pairs.filter((pair, i) => !same(dtype, results[i], reduce(dtype, op, pair))).slice(0, 5)).toEqual([]);
  });
});
