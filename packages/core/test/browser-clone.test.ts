// The browser's serialiser, against the runtime's own structuredClone.
import { deepStrictEqual } from 'node:assert';
import { encode, F16Bits } from '@tutti/core';
import fc from 'fast-check';
import { expect, test } from 'vitest';
import { deserialize, serialize } from '../dist/browser/clone.js';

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
    new Date(5),
    /a\/b/giu,
    new Point(),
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

test('a view travels as its own bytes, with its class, from and through shared memory', () => {
  const view = new Float64Array(new SharedArrayBuffer(1024), 8, 2).fill(3);
  const bytes = serialize([view, encode('f16', [1])]);
  const shared = new Uint8Array(new SharedArrayBuffer(bytes.length + 1), 1);
  shared.set(bytes);
  const [copy, half] = deserialize(shared);
  expect([[...new Float64Array(copy.buffer)], half instanceof F16Bits, half[0]]).toEqual([[3, 3], true, 0x3c00]);
});

test('what has no bytes to send is refused', () => {
  for (const value of [() => {}, Symbol(), Promise.resolve(), new WeakMap(), new Blob([]), new SharedArrayBuffer(1)])
    expect(() => serialize({ value })).toThrow(/could not be cloned|cannot travel/);
});
