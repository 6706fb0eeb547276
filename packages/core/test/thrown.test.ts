// Whatever is thrown arrives with all of it that can be cloned.
import { deepStrictEqual } from 'node:assert';
import { runInNewContext } from 'node:vm';
import fc from 'fast-check';
import { expect, test } from 'vitest';
import { unpackThrown } from '../dist/data/objects/deserialize.js';
import { packThrown } from '../dist/data/objects/thrown.js';
import { Answers } from '../dist/features/rpc/answers.js';
import { Kind } from '../dist/features/rpc/records.js';

const travel = (thrown) => unpackThrown(packThrown(thrown));
const revoked = Proxy.revocable({}, {});
revoked.revoke();
const UNCLONABLE = [
  () => 1,
  Symbol('s'),
  Promise.resolve(),
  new WeakMap(),
  revoked.proxy,
  new Int8Array(new SharedArrayBuffer(1)),
];
const unreadable = {
  enumerable: true,
  get() {
    throw new Error('unreadable');
  },
};

test('an error keeps its class, its name and its fields at every level, and loses only what cannot be cloned', () => {
  class Own extends RangeError {
    name = 'Own';
  }
  const KINDS = [
    [Error, () => new Error('plain')],
    [RangeError, () => new Own('own')],
    [TypeError, () => runInNewContext("new TypeError('of another realm')")],
    [AggregateError, () => new AggregateError([1, 2], 'several')],
    [DOMException, () => new DOMException('stopped', 'AbortError')],
  ];
  const levels = fc.record({
    kind: fc.constantFrom(...KINDS),
    kept: fc.jsonValue(),
    lost: fc.nat(UNCLONABLE.length - 1),
  });
  const property = fc.property(fc.array(levels, { minLength: 1, maxLength: 4 }), (chain) => {
    const errors = chain.map(({ kind: [, make], kept, lost: index }) => {
      const lost = UNCLONABLE[index];
      const mixed = {
        kept,
        lost,
        list: [lost, 1],
        set: new Set([lost, 1]),
        map: new Map([
          [lost, 1],
          [2, lost],
          [3, 4],
        ]),
      };
      return Object.defineProperty(Object.assign(make(), { lost, mixed }), 'unreadable', unreadable);
    });
    errors.forEach((error, i) => (error.cause = errors[(i + 1) % errors.length]));
    const first = travel(errors[0]);
    let copy = first;
    for (const [
      i,
      {
        kind: [Class],
        kept,
      },
    ] of chain.entries()) {
      for (const key of ['name', 'message', 'stack', 'code']) expect(copy[key]).toBe(errors[i][key]);
      expect([copy.constructor, 'lost' in copy, 'unreadable' in copy]).toEqual([Class, false, false]);
      expect(copy.errors).toEqual(errors[i].errors);
      const mixed = { kept: structuredClone(kept), list: [undefined, 1], set: new Set([1]), map: new Map([[3, 4]]) };
      deepStrictEqual(copy.mixed, mixed);
      copy = copy.cause;
    }
    expect(copy).toBe(first);
  });
  fc.assert(property, { seed: 8, numRuns: 200 });
});

test('a message or a code behind a getter of the class is kept', () => {
  class Lazy extends Error {
    get message() {
      return 'late';
    }
    get code() {
      return 'E_LATE';
    }
  }
  expect(travel(new Lazy())).toMatchObject({ message: 'late', code: 'E_LATE' });
});

test('what is not an error arrives as a clone, or else as its text', () => {
  for (const thrown of [undefined, null, 0, 'text', 5n, { status: 404 }]) expect(travel(thrown)).toEqual(thrown);
  expect(UNCLONABLE.map(travel)).toEqual([
    'a function',
    'Symbol(s)',
    'a Promise',
    'a WeakMap',
    expect.stringContaining('cannot be read'),
    'an Int8Array',
  ]);
});

test("no thrown value makes its caller throw anything but ERR_REMOTE, not even one that looks like Tutti's", () => {
  const lookalikes = fc.record(
    {
      code: fc.constant('ERR_ABORTED'),
      ranks: fc.oneof(fc.anything(), fc.constant({ length: 1 })),
      message: fc.anything(),
    },
    { requiredKeys: [] },
  );
  const hostile = Object.defineProperties(new Error(), { stack: unreadable, name: unreadable, message: unreadable });
  const textless = Object.defineProperty(new Error(), 'stack', { value: 'listed', enumerable: true });
  Object.defineProperty(textless, 'message', { value: { toString: 1, valueOf: 1 } });
  const property = fc.property(fc.oneof(fc.anything(), lookalikes, fc.constantFrom(hostile, textless)), (thrown) => {
    const answers = new Answers('method', 0, 1);
    answers.take(0, Kind.Thrown, packThrown(thrown));
    expect(answers.error().code).toBe('ERR_REMOTE');
  });
  fc.assert(property, { seed: 9, numRuns: 500 });
});
