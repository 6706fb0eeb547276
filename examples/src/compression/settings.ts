/** The rows of the benchmark. Each makes the function that sums one gradient of the MNIST network across ranks. */
import { allReduceCompressed, cast, powerSgd, quantize, randomK, topK, type Compressor } from '@tutti/compression';
import type { Communicator } from '@tutti/core';
import { PIXELS } from '../mnist/digits.js';

export type Setting = (comm: Communicator, gradient: Float32Array) => () => Promise<unknown>;

function compressed(make: () => Compressor): Setting {
  return (comm, gradient) => {
    const options = { compressor: make(), residual: new Float32Array(gradient.length) };
    return () => allReduceCompressed(comm, gradient, options);
  };
}

/** PowerSGD takes a matrix. The first layer's weights are one, and the remaining 1.4% of the gradient goes dense. */
function lowRank(rank: number): Setting {
  const shape = [PIXELS, 64];
  const end = shape[0] * shape[1];
  return (comm, gradient) => {
    const matrix = compressed(() => powerSgd({ rank, shape }))(comm, gradient.subarray(0, end));
    return () => Promise.all([matrix(), comm.allReduce(gradient.subarray(end))]);
  };
}

export const SETTINGS: Record<string, Setting> = {
  dense: (comm, gradient) => () => comm.allReduce(gradient),
  "cast('f16')": compressed(() => cast('f16')),
  "cast('bf16')": compressed(() => cast('bf16')),
  'quantize({ bits: 8 })': compressed(() => quantize({ bits: 8 })),
  'quantize({ bits: 4 })': compressed(() => quantize({ bits: 4 })),
  'randomK({ ratio: 0.1 })': compressed(() => randomK({ ratio: 0.1 })),
  'topK({ ratio: 0.01 })': compressed(() => topK({ ratio: 0.01 })),
  'powerSgd({ rank: 2 })': lowRank(2),
};
