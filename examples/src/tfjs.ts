/** tutti run -n 2 examples/dist/tfjs.js. Without the five marked lines, it is an ordinary TensorFlow.js training loop. */
import * as tf from '@tensorflow/tfjs';
import '@tensorflow/tfjs-backend-wasm';
import { init } from '@tutti/core';
import { broadcastVariables, distributedGradients } from '@tutti/tfjs';
import { CLASSES, loadDigits, PIXELS, pixelsOf, shuffled, type Digit } from './mnist/digits.js';

const BATCH = 80;
const EPOCHS = 2;

await tf.setBackend('wasm');
const { training, heldOut } = loadDigits();
const model = tf.sequential({
  layers: [
    tf.layers.dense({ inputShape: [PIXELS], units: 64, activation: 'relu' }),
    tf.layers.dense({ units: CLASSES }),
  ],
});
const optimizer: tf.Optimizer = tf.train.adam(0.005);
const scoresOf = (digits: readonly Digit[]): tf.Tensor =>
  model.apply(tf.tensor(pixelsOf(digits), [digits.length, PIXELS])) as tf.Tensor;

function lossOf(digits: readonly Digit[]): tf.Scalar {
  const labels = digits.map(({ label }) => label);
  return tf.losses.softmaxCrossEntropy(tf.oneHot(labels, CLASSES), scoresOf(digits));
}

const comm = await init(); // 1: join the other ranks
await broadcastVariables(comm, model.weights, { root: 0 }); // 2: start from the same weights

for (let epoch = 1; epoch <= EPOCHS; epoch++) {
  const digits = shuffled(training, epoch + 1);
  for (let at = 0; at < digits.length; at += BATCH) {
    let batch = digits.slice(at, at + BATCH);
    batch = batch.filter((_, i) => i % comm.size === comm.rank); // 3: take this rank's share
    const { value, grads } = await distributedGradients(comm, () => lossOf(batch)); // 4: in place of tf.variableGrads
    optimizer.applyGradients(grads);
    tf.dispose([value, grads]);
  }
}
await comm.close(); // 5: leave

const guesses = tf.tidy(() => scoresOf(heldOut).argMax(1).dataSync());
const right = heldOut.filter(({ label }, i) => guesses[i] === label).length;
const norm = tf.tidy(() => tf.addN(model.getWeights().map((weight) => weight.square().sum())).dataSync()[0]);
console.log(
  `Held-out accuracy: ${((100 * right) / heldOut.length).toFixed(1)}%, with weights whose squares add up to ${norm}`,
);
