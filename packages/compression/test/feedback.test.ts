import { allReduceCompressed, topK } from '@tutti/compression';
import { decode, encode } from '@tutti/core';
import { describe, expect, test } from 'vitest';
import { EVERY, farthest, firstDifference, gradientOf, onRanks } from './world.js';

const SHAPE = [19, 31];
const LENGTH = 19 * 31;

const KINDS = {
  f32: { from: (values) => Float32Array.from(values), tolerance: 2e-4 },
  f64: { from: (values) => Float64Array.from(values), tolerance: 1e-12 },
  bf16: { from: (values) => encode('bf16', values), read: (bits) => decode('bf16', bits), tolerance: 2e-4 },
};

describe.each(EVERY)('$name', ({ name, make }) => {
  // A dense allReduce of bf16 rounds its result, as it does without compression.
  const goesDense = ['none', 'topK, dense', 'randomK, most', 'f16', 'bf16'].includes(name);

  test.each([
    ['f32', 'sum', 3],
    ['f32', 'avg', 5],
    ['f64', 'avg', 3],
    ...(goesDense
      ? []
      : [
          ['bf16', 'avg', 3],
          ['bf16', 'sum', 4],
        ]),
  ])('over 30 steps of %s, the %s and the residuals of %i ranks hold all the input', async (dtype, op, size) => {
    const { from, read = (array) => array, tolerance } = KINDS[dtype];
    const ranks = await onRanks(size, async (comm) => {
      const compressor = make(SHAPE);
      const residual = new (dtype === 'f64' ? Float64Array : Float32Array)(LENGTH);
      const [given, got] = [new Float64Array(LENGTH), new Float64Array(LENGTH)];
      for (let step = 0; step < 30; step++) {
        const data = from(gradientOf(LENGTH, comm.rank, step));
        read(data).forEach((value, i) => (given[i] += value));
        await allReduceCompressed(comm, data, { compressor, residual, op });
        read(data).forEach((value, i) => (got[i] += value * (op === 'avg' ? size : 1)));
      }
      return { got, due: given.map((value, i) => value - residual[i]) };
    });
    const due = ranks[0].due.map((_, i) => ranks.reduce((sum, rank) => sum + rank.due[i], 0));
    expect(farthest(ranks[0].got, due)).toBeLessThan(tolerance);
    for (const { got } of ranks) expect(firstDifference(got, ranks[0].got)).toBe(-1);
  });

  test('a steady gradient gets through, and the residual stays bounded', () =>
    onRanks(3, async (comm) => {
      const [compressor, residual] = [make(SHAPE), new Float32Array(LENGTH)];
      const gradient = gradientOf(LENGTH, comm.rank);
      for (let step = 0; step < 300; step++)
        await allReduceCompressed(comm, Float32Array.from(gradient), { compressor, residual });
      // Had nothing got through, the largest would be 1,200. PowerSGD's part of it cancels among the ranks.
      expect(farthest(await comm.allReduce(residual.slice()), new Float32Array(LENGTH))).toBeLessThan(400);
    }));

  test.each([NaN, Infinity, -Infinity])('%d shows in the result, and only in that step', (fault) =>
    onRanks(3, async (comm) => {
      const [compressor, residual] = [make(SHAPE), new Float32Array(LENGTH)];
      for (const [step, at] of [0, undefined, 300, LENGTH - 1, undefined].entries()) {
        const data = Float32Array.from(gradientOf(LENGTH, comm.rank, step));
        if (at !== undefined && comm.rank === step % 3) data[at] = fault;
        await allReduceCompressed(comm, data, { compressor, residual });
        const faults = [...data.keys()].filter((i) => !Number.isFinite(data[i]));
        if (at === undefined) expect(faults).toEqual([]);
        else if (name.startsWith('randomK')) expect(faults).toHaveLength(1);
        else if (name === 'powerSgd') expect(faults).toContain(at);
        else expect(faults).toEqual([at]);
        expect(residual.every(Number.isFinite)).toBe(true);
      }
    }),
  );

  test.each([0, 1])('a call that fails after %i rounds changes neither the residual nor the state', (rounds) =>
    onRanks(3, async (comm) => {
      const [compressor, residual] = [make(SHAPE), new Float32Array(LENGTH)];
      const call = (used) =>
        allReduceCompressed(comm, Float32Array.from(gradientOf(LENGTH, comm.rank)), { compressor: used, residual });
      await call(compressor);
      const before = { residual: residual.slice(), state: compressor.save() };
      const failing = {
        ...compressor,
        *exchange(step) {
          if (rounds === 0) throw new Error('unplugged');
          yield compressor.exchange(step).next().value;
          throw new Error('unplugged');
        },
      };
      const error = await call(comm.rank === 1 ? failing : holding(compressor)).catch((thrown) => thrown);
      expect(error).toMatchObject({ code: 'ERR_ABORTED', ranks: [1], message: expect.stringContaining('unplugged') });
      expect({ residual, state: compressor.save() }).toEqual(before);
    }),
  );

  test('arrays of no or few elements', () =>
    onRanks(4, async (comm) => {
      for (const length of [0, 1, 2, 3, 5, 9]) {
        const [data, residual] = [Float32Array.from(gradientOf(length, comm.rank)), new Float32Array(length)];
        const sum = await comm.allReduce(data.slice());
        await allReduceCompressed(comm, data, { compressor: make([length]), residual });
        await comm.allReduce(residual);
        expect(
          farthest(
            sum,
            data.map((value, i) => value + residual[i]),
          ),
        ).toBeLessThan(1e-5);
      }
    }));

  test('pending calls, on views of the shared heap, see the state and the place that they would one at a time', () =>
    onRanks(3, async (comm) => {
      const inputs = [0, 1, 2].map((step) => gradientOf(LENGTH, comm.rank, step));
      const [one, other, expected] = [make(SHAPE), make(SHAPE), []];
      for (const input of inputs)
        expected.push(
          ...(await allReduceCompressed(comm, Float32Array.from(input), { compressor: one, residual: null })),
        );
      const whole = comm.alloc('f32', 3 * LENGTH + 2).fill(7);
      whole.set(inputs.flat(), 1);
      const views = inputs.map((_, i) => whole.subarray(1 + i * LENGTH, 1 + (i + 1) * LENGTH));
      await Promise.all(views.map((view) => allReduceCompressed(comm, view, { compressor: other, residual: null })));
      expect(firstDifference(whole, [7, ...expected, 7])).toBe(-1);
    }));
});

/** Does all that `compressor` does, and then waits for every rank, so that it cannot succeed alone. */
function holding(compressor) {
  return {
    ...compressor,
    *exchange(step) {
      const changeState = yield* compressor.exchange(step);
      yield step.inner.barrier();
      return changeState;
    },
  };
}

test('topK sends a small entry once it has added up', () =>
  onRanks(1, async (comm) => {
    const [compressor, residual, results] = [topK({ ratio: 0.25 }), new Float32Array(4), []];
    for (let step = 0; step < 3; step++)
      results.push([...(await allReduceCompressed(comm, Float32Array.of(0, 5, -2, 1), { compressor, residual }))]);
    expect([...results, [...residual]]).toEqual([
      [0, 5, 0, 0],
      [0, 5, 0, 0],
      [0, 0, -6, 0],
      [0, 5, 0, 3],
    ]);
  }));
