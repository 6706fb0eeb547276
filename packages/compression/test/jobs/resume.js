// Some steps of each compressor that has a state, from a checkpoint or from the start.
import { allReduceCompressed, powerSgd, randomK } from '@tutti/compression';
import { gradientOf } from '../world.js';

export const STATEFUL = {
  'power-sgd': () => powerSgd({ rank: 2, shape: [12, 10] }),
  'random-k': () => randomK({ ratio: 0.1, seed: 5 }),
};

export default async function (comm, { from, to, checkpoints }) {
  const ends = {};
  for (const [name, make] of Object.entries(STATEFUL)) {
    const { state, residual = new Float32Array(120) } = checkpoints?.[comm.rank][name] ?? {};
    const compressor = make();
    if (state !== undefined) compressor.restore(state);
    let result;
    for (let step = from; step < to; step++)
      result = await allReduceCompressed(comm, Float32Array.from(gradientOf(120, comm.rank, step)), {
        compressor,
        residual,
      });
    ends[name] = { result, residual, state: compressor.save() };
  }
  return ends;
}
