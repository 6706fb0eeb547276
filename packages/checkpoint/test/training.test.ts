// The states of Tutti's other packages go through a checkpoint, and training goes on with the same bits.
import * as tf from '@tensorflow/tfjs';
import { loadCheckpoint, perRank, saveCheckpoint } from '@tutti/checkpoint';
import { allReduceCompressed } from '@tutti/compression';
import { restoreState, saveState } from '@tutti/tfjs';
import { expect, test } from 'vitest';
import { scratchFolder } from '../../../tools/conformance/harness/processes.js';
import { EVERY, gradientOf } from '../../compression/test/world.js';
import { errorOf, onRanks } from './world.js';

test.each(EVERY)('$name goes on from a checkpoint with the same bits', async ({ make }) => {
  const folder = scratchFolder();
  await onRanks(2, async (comm) => {
    const step = (number, compressor, residual) =>
      allReduceCompressed(comm, Float32Array.from(gradientOf(600, comm.rank, number)), { compressor, residual });
    const [compressor, residual, resumed] = [make([20, 30]), new Float32Array(600), make([20, 30])];
    for (const number of [0, 1]) await step(number, compressor, residual);
    await saveCheckpoint(comm, folder, { own: perRank({ state: compressor.save(), residual }) });
    const { own } = await loadCheckpoint(comm, folder);
    resumed.restore(own.state);
    expect(await step(2, resumed, own.residual)).toEqual(await step(2, compressor, residual));
  });
});

test("a model and Adam's state go on from a checkpoint with the same bits, and a bare tensor is refused", async () => {
  await tf.setBackend('cpu');
  const folder = scratchFolder();
  const makeModel = () => {
    const layers = [
      tf.layers.dense({ inputShape: [3], units: 4 }),
      tf.layers.batchNormalization(),
      tf.layers.dense({ units: 1 }),
    ];
    const model = tf.sequential({ layers });
    model.compile({ optimizer: tf.train.adam(0.01), loss: 'meanSquaredError' });
    return model;
  };
  const train = (model) =>
    model.trainOnBatch(tf.tensor(gradientOf(24, 0), [8, 3]), tf.tensor(gradientOf(8, 1), [8, 1]));
  const [model, resumed] = [makeModel(), makeModel()];
  await train(model);
  await onRanks(3, (comm) => saveCheckpoint(comm, folder, { model: saveState({ model }) }));
  const [, loaded] = await onRanks(2, (comm) => loadCheckpoint(comm, folder));
  expect(loaded.model).toStrictEqual(saveState({ model }));
  restoreState({ model: resumed }, loaded.model);
  for (const one of [model, resumed]) await train(one);
  expect(saveState({ model: resumed })).toStrictEqual(saveState({ model }));
  const [{ message }] = await onRanks(1, (comm) =>
    errorOf(saveCheckpoint(comm, folder, { weights: model.getWeights() })),
  );
  expect(message).toMatch(/`weights.0` cannot be saved: .* whose data lies elsewhere/);
});
