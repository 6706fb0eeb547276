import { allReduceCompressed, topK } from '@tutti/compression';
import { once, twice } from '@tutti/conformance/internal';
import { expect, test } from 'vitest';
import { gradientOf, onRanks, reduceOnce } from './world.js';

const own = (exchange) => ({ name: 'own', exchange, save: () => new Uint8Array(0), restore() {} });
const inputs = [0, 1, 2].map((rank) => gradientOf(101, rank));

/** One bit a value, in a payload whose length is no multiple of a float's. */
const signs = {
  byteLength: (length) => Math.ceil(length / 8),
  encode: (values, payload) => values.forEach((value, i) => (payload[i >> 3] |= Number(value < 0) << (i & 7))),
  decode: (payload, target, sign) =>
    target.forEach((_, i) => (target[i] += (payload[i >> 3] >> (i & 7)) & 1 ? -sign : sign)),
};

test.each([
  ['gather', once],
  ['slices', twice],
])("a user's codec gets error feedback from `%s`", async (route, reference) => {
  const expected = reference(inputs, (values) => values.map((value) => (value < 0 ? -1 : 1)), 3, Math.fround);
  const ranks = await reduceOnce(inputs, () => own((step) => step[route](signs)), { op: 'avg' });
  expect(ranks.map(({ result }) => [...result])).toEqual(new Array(3).fill(expected.result));
  expect(ranks.map(({ residual }) => [...residual])).toEqual(expected.residuals);
});

test('a compressor may run rounds of its own, of any length', async () => {
  const threshold = own(function* ({ inner, values, result }) {
    const indices = Uint32Array.from(values.keys()).filter((i) => Math.abs(values[i]) > 1);
    const kept = Float32Array.from(indices, (i) => values[i]);
    const [{ data: where }, { data: what }] = yield [inner.allGatherV(indices), inner.allGatherV(kept)];
    for (const i of indices) values[i] = 0;
    where.forEach((i, entry) => (result[i] += what[entry]));
  });
  const expected = once(inputs, (values) => values.map((value) => (Math.abs(value) > 1 ? value : 0)), 1, Math.fround);
  const [, { result, residual }] = await reduceOnce(inputs, () => threshold);
  expect([[...result], [...residual]]).toEqual([expected.result, expected.residuals[1]]);
});

test('a compressor that wraps another sees its result and what it dropped', async () => {
  const halving = own(function* (step) {
    yield* topK({ ratio: 0.25 }).exchange(step);
    for (const array of [step.result, step.values]) array.forEach((value, i) => (array[i] = value / 2));
  });
  await onRanks(2, async (comm) => {
    const [data, residual] = [Float32Array.of(8, 2, 0, 0), Float32Array.of(2, 2, 2, 0)];
    await allReduceCompressed(comm, data, { compressor: halving, residual });
    expect([...data, ...residual]).toEqual([10, 0, 0, 0, 0, 2, 1, 0]);
  });
});

test('a step that sends nothing leaves all in the residual', async () => {
  const [{ result, residual }] = await reduceOnce([[1, 2]], () => own(function* () {}));
  expect([...result, ...residual]).toEqual([0, 0, 1, 2]);
});

test('it can be a part of a composed call', () =>
  onRanks(3, async (comm) => {
    const data = Float32Array.of(1, 5, 2, 0, 0, 0);
    const total = comm.compose({ name: 'outer', writes: [data] }, function* (inner) {
      yield allReduceCompressed(inner, data, { compressor: topK({ ratio: 0.1 }), residual: null });
      return yield inner.allReduce(data[1]);
    });
    expect(await total).toBe(45);
  }));

test.each([
  [async () => {}, '`exchange` must be a generator function'],
  [(step) => step.gather({ ...signs, byteLength: () => 1.5 }), '`byteLength()` must be an integer'],
  [
    function* (step) {
      yield* step.gather(signs);
      yield* step.dense();
    },
    'only one of `gather`, `slices`, `sum` and `dense`',
  ],
])('a faulty compressor %# is told what is wrong', (exchange, text) =>
  expect(reduceOnce(inputs, () => own(exchange))).rejects.toThrow(text),
);
