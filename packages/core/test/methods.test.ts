import { deepStrictEqual } from 'node:assert';
import fc from 'fast-check';
import { expect, test } from 'vitest';
import { unpackThrown } from '../dist/data/objects/deserialize.js';
import { Methods } from '../dist/features/rpc/methods.js';
import { arePlain, encode, Kind, Outbox, readRecords } from '../dist/features/rpc/records.js';

test('records come out of their batches whole and in order', () => {
  const long = fc.nat(70_000).map((length) => new Uint8Array(length).fill(length));
  const values = fc.array(fc.oneof(fc.jsonValue(), fc.double(), fc.string({ unit: 'binary' }), long), { maxLength: 3 });
  const property = fc.property(fc.array(values, { maxLength: 12 }), (records) => {
    const [read, lengths] = [[], []];
    const outbox = new Outbox(
      (batch) => readRecords(batch, undefined, (_, id, __, got, bytes) => read.push([id, got, bytes])),
      () => {},
    );
    records.forEach((one, id) =>
      lengths.push(outbox.add(Kind.Call, id, 0, arePlain(one) ? one : encode('', Kind.Call, id, 0, one))),
    );
    outbox.flush();
    deepStrictEqual(
      read,
      structuredClone(records).map((one, id) => [id, one, lengths[id]]),
    );
  });
  fc.assert(property, { seed: 18, numRuns: 40 });
});

test('a value that this runtime cannot make fails its own record, and no other of the batch', () => {
  class Future extends Uint8Array {
    get [Symbol.toStringTag]() {
      return 'Float8Array';
    }
  }
  const read = [];
  const outbox = new Outbox(
    (batch) => readRecords(batch, undefined, (kind, _, __, values) => read.push([kind, values])),
    () => {},
  );
  for (const kind of [Kind.Call, Kind.Value])
    outbox.add(kind, 1, 0, encode('', kind, 1, 0, [{ odd: new Future(2), rest: new Int8Array(3) }]));
  outbox.add(Kind.Value, 2, 0, encode('', Kind.Value, 2, 0, [Int8Array.of(7)]));
  outbox.flush();
  const problem = { code: 'ERR_UNSUPPORTED', message: expect.stringContaining('this runtime has no Float8Array') };
  expect(read[0]).toMatchObject([Kind.Call, problem]);
  expect([read[1][0], unpackThrown(read[1][1][0])]).toMatchObject([Kind.Thrown, problem]);
  expect(read[2]).toEqual([Kind.Value, [Int8Array.of(7)]]);
});

test('whatever bytes a peer sends, only an own handler is called', () => {
  const called = new Set();
  const trap = (name) => () => void called.add(name);
  const owner = Object.setPrototypeOf(
    { own: trap('own'), data: 1 },
    { inherited: trap('inherited'), constructor: trap('constructor') },
  );
  const methods = new Methods(owner);
  const errors = new Set();
  const batches = fc.tuple(
    fc.constantFrom([0], [1], [2], [0xff, 0xff, 0xff, 0xff, 0x0f]),
    fc.array(fc.nat(30), { maxLength: 8 }),
  );
  for (const [method, rest] of fc.sample(batches, { seed: 18, numRuns: 2000 })) {
    try {
      readRecords(Uint8Array.of(Kind.Call, 1, ...method, 0, ...rest), undefined, (_, __, index, args) =>
        methods.run(index, args, (threw, error) => threw && errors.add(error.message.replace(/\d+/, 'N'))),
      );
    } catch (error) {
      expect(error).toBeInstanceOf(Error);
    }
  }
  expect([[...called], [...errors]]).toEqual([['own'], ['ERR_INVALID_ARGUMENT: there is no method number N.']]);
});
