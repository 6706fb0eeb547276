// A rank whose share has no positives, whose batch is empty, whose gradient is null, and whose rate differs.
import * as tf from '@tensorflow/tfjs';
import { averageGradients, distribute } from '@tutti/tfjs';

export default async function (comm) {
  tf.env().set('PROD', true);
  const model = tf.sequential({
    layers: [tf.layers.dense({ inputShape: [1], units: 1, kernelInitializer: 'ones', useBias: false })],
  });
  const compile = (rate) =>
    model.compile({ optimizer: tf.train.sgd(rate), loss: 'meanSquaredError', metrics: ['precision'] });
  compile(0.1);
  await distribute(comm, model);
  const share = tf.fill([2, 1], 1 - comm.rank);
  const { history } = await model.fit(share, share, { validationData: [share, share] });
  const batch = tf.ones([comm.rank, 1]);
  const step = await model.trainOnBatch(batch, batch);
  const [average] = await averageGradients(comm, [comm.rank === 0 ? null : tf.tensor1d([2, 4])]);
  compile(0.1 * (1 + comm.rank));
  const { code } = await model.fit(share, share).catch((error) => error);
  return { precision: [...history.precision, ...history.val_precision], step, average: average.arraySync(), code };
}
