/** Compressed allreduce. The package's own tests go deeper; these are the parts that a backend could break. */
import {
  allReduceCompressed,
  cast,
  none,
  powerSgd,
  quantize,
  randomK,
  topK,
  type Compressor,
} from '@tutti/compression';
import { largest, once, quantized, rounded, twice, type Lossy } from '../reference/compression.js';
import { valueAt } from '../reference/data.js';
import { equal, ok, rejects, throws } from './expect.js';
import { illTyped, range, repeated, type Scenarios } from './scenario.js';

const SHAPE = [11, 13];
const LENGTH = SHAPE[0] * SHAPE[1];
const gradientOf = (rank: number, step = 0): number[] =>
  range(LENGTH).map((i) => Number(valueAt('f32', 'mixed', step, rank, i)));
const lossy = (): Compressor[] => [
  topK({ ratio: 0.05 }),
  randomK({ ratio: 0.1, seed: 7 }),
  cast('f16'),
  quantize({ bits: 4 }),
  powerSgd({ rank: 2, shape: SHAPE }),
];

export const compression: Scenarios = {
  async 'compression: each rank keeps a different entry under top-k'(comm) {
    const data = Float32Array.from({ length: comm.size }, (_, i) => Number(i === comm.rank));
    await allReduceCompressed(comm, data, { compressor: topK({ ratio: 1 / comm.size }), residual: null });
    equal(data, repeated(comm.size, 1));
  },

  async 'compression: pending calls give the bits of a plain loop'(comm) {
    const inputs = Array.from({ length: comm.size }, (_, rank) => gradientOf(rank));
    const cases: [Compressor, typeof once, Lossy][] = [
      [none(), once, (values) => values],
      [topK({ ratio: 0.05 }), once, (values) => largest(values, 0.05)],
      [topK({ ratio: 0.9 }), once, (values) => largest(values, 0.9)],
      [cast('bf16'), twice, (values) => rounded(values, 'bf16')],
      [quantize({ bits: 8 }), twice, (values) => quantized(values, 8, Math.fround)],
    ];
    const calls = cases.map(([compressor], i) => {
      const data = i % 2 === comm.rank % 2 ? comm.alloc('f32', LENGTH) : new Float32Array(LENGTH);
      const residual = new Float32Array(LENGTH);
      data.set(inputs[comm.rank]);
      return { residual, handle: allReduceCompressed(comm, data, { compressor, residual, op: 'avg' }) };
    });
    equal(await comm.allReduce(1), comm.size);
    for (const [i, [, route, loses]] of cases.entries()) {
      const { result, residuals } = route(inputs, loses, comm.size, Math.fround);
      equal(await calls[i].handle, result);
      equal(calls[i].residual, residuals[comm.rank]);
    }
  },

  async 'compression: error feedback loses nothing, and ranks agree'(comm) {
    const outputs: number[] = [];
    const balances: number[] = [];
    for (const compressor of lossy()) {
      const residual = new Float32Array(LENGTH);
      const balance = new Float64Array(LENGTH);
      for (let step = 0; step < 2; step++) {
        const input = gradientOf(comm.rank, step);
        const output = await allReduceCompressed(comm, Float32Array.from(input), { compressor, residual, op: 'avg' });
        input.forEach((value, i) => {
          balance[i] += value - output[i];
        });
        outputs.push(...output);
      }
      balances.push(...balance.map((owed, i) => owed - residual[i]));
    }
    const lost = await comm.allReduce(Float64Array.from(balances));
    ok(Math.max(...lost.map(Math.abs)) < 1e-4 * comm.size, 'outputs and residuals add up to the inputs');
    const first = await comm.broadcast(Float32Array.from(outputs), { root: 0 });
    ok(
      outputs.every((value, i) => Object.is(value, first[i])),
      "the outputs are rank 0's",
    );
  },

  async 'compression: other settings are a mismatch, which leaves the residual'(comm) {
    const residual = new Float32Array(LENGTH).fill(0.5);
    const call = (ratio: number, data: Float32Array): Promise<unknown> =>
      allReduceCompressed(comm, data, { compressor: topK({ ratio }), residual });
    throws(() => call(0.1, illTyped(new Int32Array(LENGTH))), 'ERR_INVALID_ARGUMENT', 'must hold floats');
    if (comm.size === 1) return;
    const handle = call(comm.rank === 1 ? 0.2 : 0.1, Float32Array.from(gradientOf(comm.rank)));
    await rejects(handle, 'ERR_MISMATCH', 'topK({ ratio: 0.1 })', 'topK({ ratio: 0.2 })');
    equal(residual, repeated(LENGTH, 0.5));
  },
};
