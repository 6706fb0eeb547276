// The format of objects, against the runtime's own structuredClone.
import { deepStrictEqual } from 'node:assert';
import { createHistogram } from 'node:perf_hooks';
import { runInNewContext } from 'node:vm';
import fc from 'fast-check';
import { expect, test } from 'vitest';
import { encode, F16Bits } from '../dist/exports.js';
import { deserialize } from '../dist/data/objects/deserialize.js';
import { serialize } from '../dist/data/objects/serialize.js';

const clone = (value) => deserialize(serialize(value));

test('any value comes back as structuredClone gives it', () => {
  const anything = fc.anything({
    withBigInt: true,
    withBoxedValues: true,
    withMap: true,
    withSet: true,
    withNullPrototype: true,
    withSparseArray: true,
    withTypedArray: true,
    withUnicodeString: true,
    key: fc.oneof(fc.string(), fc.constantFrom('__proto__', 'length', '0', 'toJSON')),
  });
  fc.assert(
    fc.property(anything, (value) => deepStrictEqual(clone(value), structuredClone(value))),
    { seed: 1, numRuns: 1000 },
  );
});

test('so do the values that are seldom generated', () => {
  class Point {
    x = 1;
    get [Symbol.toStringTag]() {
      return 'Point';
    }
  }
  for (const value of [
    '\ud800',
    '\ufeffa mark of byte order, at the start',
    'é'.repeat(2 ** 20 + 1),
    `${'a'.repeat(10_000)}\udc00`,
    Array.from({ length: 100 }, (_, i) => [-0, NaN, i / 3, i][i % 4]),
    [2 ** 32 - 1, 2 ** 32, -(2n ** 200n)],
    Object.fromEntries(
      Array.from({ length: 5000 }, (_, i) => [`key ${i}`, { [`key ${i >> 1}`]: new Int8Array(i % 300).fill(i) }]),
    ),
    runInNewContext(
      '[new Map([[1, {}]]), new Set([2]), new Date(3), /4/, new ArrayBuffer(5), Object(6), new Int8Array(7)]',
    ),
    new Date(5),
    /a\/b/giu,
    new Point(),
    new (class Empty {})(),
    Object.assign(new Error(), { message: 5, stack: () => 1 }),
    new AggregateError([1], 'several'),
    Object(5n),
    Object.assign([1], { extra: [2] }),
    Object.assign(new Array(1), { extra: 2 }),
    new Map([[[1, [2]], [[3]]]]),
    new DataView(Uint8Array.of(1, 2).buffer),
    Uint8Array.of(1, 2).buffer,
    Object.assign(new RangeError('out', { cause: [1] }), { dropped: true }),
    Object.assign(new Error(), { name: 'Custom' }),
  ])
    deepStrictEqual(clone(value), structuredClone(value));
  const error = new TypeError('kept');
  expect([clone(error).stack, clone(new Date(NaN)).getTime()]).toEqual([error.stack, NaN]);
});

test('cycles and shared parts are kept', () => {
  const part = new Date(1);
  const value = { map: new Map(), set: new Set(), error: new Error('loop'), list: [Object(-0), part, part] };
  value.map.set(value, value.set.add(value.map));
  value.error.cause = value.error;
  const copy = clone(value);
  expect(copy.map.get(copy)).toBe(copy.set);
  expect([...copy.set][0]).toBe(copy.map);
  expect(copy.error.cause).toBe(copy.error);
  expect(copy.list[1]).toBe(copy.list[2]);
});

test('a view travels as its own bytes, with its class, and through shared memory', () => {
  const view = new Float64Array(new ArrayBuffer(1024), 8, 2).fill(3);
  const bytes = serialize([view, encode('f16', [1])]);
  const shared = new Uint8Array(new SharedArrayBuffer(bytes.length + 1), 1);
  shared.set(bytes);
  const [copy, half] = deserialize(shared);
  expect([[...new Float64Array(copy.buffer)], half instanceof F16Bits, half[0]]).toEqual([[3, 3], true, 0x3c00]);
});

test('what has no bytes to send is refused', () => {
  for (const value of [
    () => {},
    Symbol(),
    Promise.resolve(),
    new WeakMap(),
    new Blob([]),
    new WeakRef({}),
    new URL('file:///job.js'),
    [].values(),
    Object.assign(Promise.resolve(), { field: 1 }),
    createHistogram(),
    new Proxy(new Int8Array(1), {}),
  ])
    expect(() => serialize({ value })).toThrow(/could not be cloned|cannot travel|unsupported type/);
});

test('bytes that are cut short are an error', () => {
  const bytes = serialize({
    list: [1.5, 'a text that is not a short one', new Int8Array(300)],
    map: new Map([[1, 2]]),
  });
  for (let length = 0; length < bytes.length; length++)
    expect(() => deserialize(bytes.subarray(0, length))).toThrow(/cut short/);
});
