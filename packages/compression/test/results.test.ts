import { allReduceCompressed, cast, none, powerSgd, quantize, randomK, topK } from '@tutti/compression';
import * as plain from '@tutti/conformance/internal';
import { decode, encode } from '@tutti/core';
import fc from 'fast-check';
import { describe, expect, test } from 'vitest';
import { farthest, firstDifference, gradientOf, onRanks, reduceOnce } from './world.js';

const inputsOf = (size, length, step) => Array.from({ length: size }, (_, rank) => gradientOf(length, rank, step));
const PRECISIONS = [
  { Floats: Float32Array, round: Math.fround },
  { Floats: Float64Array, round: Number },
];

describe.each(PRECISIONS)('$Floats.name', ({ Floats, round }) => {
  const CASES = [
    [() => topK({ ratio: 0.01 }), plain.once, (values) => plain.largest(values, 0.01)],
    [() => topK({ ratio: 0.7 }), plain.once, (values) => plain.largest(values, 0.7)],
    [() => cast('f16'), plain.twice, (values) => plain.rounded(values, 'f16')],
    [() => cast('bf16'), plain.twice, (values) => plain.rounded(values, 'bf16')],
    [() => quantize({ bits: 8 }), plain.twice, (values) => plain.quantized(values, 8, round)],
    [() => quantize({ bits: 4 }), plain.twice, (values) => plain.quantized(values, 4, round)],
  ].map(([make, route, loses]) => ({ name: make().name, make, route, loses }));

  test.each(CASES)('$name gives the bits of a plain loop', async ({ make, route, loses }) => {
    for (const [size, length, op] of [
      [3, 25_013, 'sum'],
      [4, 1021, 'avg'],
      [5, 641, 'avg'],
      [7, 29, 'sum'],
    ]) {
      const inputs = inputsOf(size, length).map((values) => values.map((value) => round(value / 3)));
      const expected = route(inputs, loses, op === 'avg' ? size : 1, round);
      for (const [rank, { result, residual }] of (await reduceOnce(inputs, make, { Floats, op })).entries()) {
        expect([size, firstDifference(result, expected.result)]).toEqual([size, -1]);
        expect([size, firstDifference(residual, expected.residuals[rank])]).toEqual([size, -1]);
      }
    }
  });

  test.each([
    [37, 29],
    [3001, 5],
    [4, 8209],
  ])('powerSgd of %i x %i follows a plain power iteration', async (rows, columns) => {
    const steps = await onRanks(3, async (comm) => {
      const compressor = powerSgd({ rank: 2, shape: [rows, columns] });
      const start = new Float32Array(compressor.save().slice(-4 - 8 * columns, -4).buffer);
      const [residual, taken] = [new Floats(rows * columns), []];
      for (let step = 0; step < 3; step++) {
        const result = Floats.from(gradientOf(rows * columns, comm.rank, step));
        await allReduceCompressed(comm, result, { compressor, residual });
        taken.push({ start, result, residual: residual.slice() });
      }
      return taken;
    });
    const { start } = steps[0][0];
    let expected = { right: [[...start.subarray(0, columns)], [...start.subarray(columns)]] };
    for (let step = 0; step < 3; step++) {
      const inputs = inputsOf(3, rows * columns, step);
      const fed = inputs.map((values, rank) => values.map((value, i) => value + (expected.residuals?.[rank][i] ?? 0)));
      expected = plain.powerStep(fed, expected.right);
      for (let rank = 0; rank < 3; rank++) {
        expect(farthest(steps[rank][step].result, expected.result)).toBeLessThan(1e-3);
        expect(farthest(steps[rank][step].residual, expected.residuals[rank])).toBeLessThan(1e-3);
      }
    }
  });

  const select = async (comm, values, ratio) => {
    const data = Floats.from(values);
    await allReduceCompressed(comm, data, { compressor: topK({ ratio }), residual: null });
    return firstDifference(
      data,
      plain.largest(values.map(round), ratio).map((value) => value + 0),
    );
  };

  test('topK agrees with a sort, on few distinct values and on any', () =>
    onRanks(1, (comm) => {
      const value = fc.oneof(fc.constantFrom(0, -0, 1, -1, 1e-44), fc.float({ noNaN: true }));
      const ratio = fc.double({ min: 1e-9, max: 1, noNaN: true });
      const anyRatio = fc.oneof(
        ratio,
        fc.integer({ min: 1, max: 20 }).map((twentieths) => twentieths / 20),
      );
      const property = fc.asyncProperty(fc.array(value, { maxLength: 150, size: 'max' }), anyRatio, async (v, r) => {
        expect(await select(comm, v, r)).toBe(-1);
      });
      return fc.assert(property, { seed: 1, numRuns: 200 });
    }));

  test.each([
    ['ascending', (i) => i],
    ['descending', (i) => -1 / (1 + i)],
    ['constant', (i) => (i % 2 ? 1 : -1)],
    ['nearly all zero', (i) => (i % 1000 === 999 ? i : 0)],
    ['periodic', (i) => (i % 64 === 0 ? 100 + (i % 7) : 1)],
    ['apart only in the last bits', (i) => 1 + ((i * 7919) % 4096) * (Floats === Float32Array ? 2 ** -23 : 2 ** -52)],
  ])('topK of a long array that is %s', (_, at) =>
    onRanks(1, async (comm) => {
      const values = Array.from({ length: 40_009 }, (_, i) => at(i));
      for (const ratio of [1e-6, 0.01, 0.3]) expect(await select(comm, values, ratio)).toBe(-1);
    }),
  );

  test('topK is right when its sample holds all the large values', async () => {
    const { uniform } = await import('../dist/random.js');
    const values = gradientOf(512 * 40, 0);
    for (let i = 0; i < 512; i++) values[Math.floor((i + uniform(0, i)) * 40)] = 1000 + i;
    await onRanks(1, async (comm) => expect(await select(comm, values, 0.1)).toBe(-1));
  });

  test('quantize keeps the ends of its range, however small or large', async () => {
    const ends = Floats === Float32Array ? [2 ** -149, 3.4028234663852886e38] : [Number.MIN_VALUE, Number.MAX_VALUE];
    for (const end of ends) {
      const values = Array.from({ length: 200 }, (_, i) => [end, 0, -end][i % 3]);
      const [{ result }] = await reduceOnce([values], () => quantize({ bits: 8 }), { Floats });
      expect([...result]).toEqual(values);
    }
  });
});

test('topK with more candidates than the usual workspace holds', () =>
  onRanks(1, async (comm) => {
    const data = Float32Array.from({ length: 400_000 }, (_, i) => (i * 7919) % 400_000);
    const expected = data.map((value) => (value >= 300_000 ? value : 0));
    await allReduceCompressed(comm, data, { compressor: topK({ ratio: 0.25 }), residual: null });
    expect(firstDifference(data, expected)).toBe(-1);
  }));

test('cast rounds an f64 once', async () => {
  const [{ result }] = await reduceOnce(
    [[1 + 2 ** -11 + 2 ** -40, -1 - 3 * 2 ** -11 + 2 ** -40, 1e-300, 1e300]],
    () => cast('f16'),
    {
      Floats: Float64Array,
    },
  );
  expect([...result]).toEqual([1 + 2 ** -10, -1 - 2 ** -10, 0, Infinity]);
});

test('an average fits in f16 though the sum does not', async () => {
  const inputs = new Array(3).fill(new Array(12).fill(60_000));
  expect([...(await reduceOnce(inputs, () => cast('f16'), { op: 'avg' }))[0].result]).toEqual(inputs[0]);
});

test('randomK sends the same entries from every rank, and each entry equally often', () =>
  onRanks(3, async (comm) => {
    const [compressor, inputs] = [randomK({ ratio: 0.3, seed: 2 ** 40 }), inputsOf(3, 23)];
    const [hits, draws] = [new Array(23).fill(0), new Set()];
    for (let step = 0; step < 600; step++) {
      const data = await allReduceCompressed(comm, Float32Array.from(inputs[comm.rank]), {
        compressor,
        residual: null,
      });
      const drawn = [...data.keys()].filter((i) => data[i] !== 0);
      const keep = (values) => values.map((value, i) => (drawn.includes(i) ? value : 0));
      expect([drawn.length, firstDifference(data, plain.once(inputs, keep, 1, Math.fround).result)]).toEqual([7, -1]);
      for (const i of drawn) hits[i]++;
      draws.add(String(drawn));
    }
    expect(farthest(hits, new Array(23).fill((600 * 7) / 23))).toBeLessThan(45);
    expect(draws.size).toBeGreaterThan(550);
  }));

test('randomK draws by its seed', async () => {
  const draw = async (seed) => (await reduceOnce(inputsOf(1, 100), () => randomK({ ratio: 0.1, seed })))[0].result;
  expect(await draw(1)).toEqual(await draw(1));
  expect(await draw(1)).not.toEqual(await draw(1 + 2 ** 32));
});

test.each([1, 1e-25, 1e25])(
  'powerSgd recovers a matrix of lower rank at the scale %d, after a step of zeros',
  (scale) =>
    onRanks(3, async (comm) => {
      const compressor = powerSgd({ rank: 3, shape: [20, 5, 6] });
      const matrix = (weight) =>
        Float32Array.from({ length: 600 }, (_, i) => weight * (1 + Math.floor(i / 30)) * ((i % 30) - 7));
      const zeros = await allReduceCompressed(comm, matrix(0), { compressor, residual: null });
      expect(zeros).toEqual(new Float32Array(600));
      for (let step = 0; step < 3; step++) {
        const result = await allReduceCompressed(comm, matrix(scale * comm.rank), { compressor, residual: null });
        expect(farthest(result, matrix(3 * scale)) / scale).toBeLessThan(0.01);
      }
    }),
);

test.each(['f16', 'bf16', 'f8e4m3', 'f8e5m2'])('%s data is added in f32 and rounded once', (dtype) =>
  onRanks(3, async (comm) => {
    const inputs = inputsOf(3, 301).map((values) => [...decode(dtype, encode(dtype, values))]);
    const own = () => encode(dtype, inputs[comm.rank]);
    const bare = new (Object.getPrototypeOf(own().constructor))(own());
    const { result } = plain.once(inputs, (values) => plain.largest(values, 0.05), 1, Math.fround);
    const options = { compressor: topK({ ratio: 0.05 }), residual: null };
    expect([...(await allReduceCompressed(comm, own(), options))]).toEqual([...encode(dtype, result)]);
    expect([...(await allReduceCompressed(comm, bare, { ...options, dtype }))]).toEqual([...encode(dtype, result)]);
    expect(await allReduceCompressed(comm, own(), { compressor: none() })).toEqual(await comm.allReduce(own()));
  }),
);

test.each(['f32', 'f64', 'bf16'])("a %s buffer of the communicator's device gives what an array does", (dtype) =>
  onRanks(3, async (comm) => {
    const Floats = dtype === 'f64' ? Float64Array : Float32Array;
    const values = gradientOf(300, comm.rank);
    const array = dtype === 'bf16' ? encode(dtype, values) : Floats.from(values);
    const buffer = await comm.device.upload(array);
    const [one, other] = [0, 1].map(() => ({ compressor: randomK({ ratio: 0.1 }), residual: new Floats(300) }));
    for (let step = 0; step < 2; step++) {
      expect(await allReduceCompressed(comm, buffer, one)).toBe(buffer);
      await allReduceCompressed(comm, array, other);
    }
    expect([await comm.device.read(buffer), one.residual]).toEqual([array, other.residual]);
    expect(() => allReduceCompressed(comm, comm.device.alloc('i32', 300), one)).toThrow(
      /must hold floats, but holds i32/,
    );
  }),
);
