// A small transformer learns to reverse sequences, by the manual's recipe. It runs in the folder of its checkpoints.
// With KILL, such as 2:1, every rank dies after that batch of that epoch. KILL_RANK spares the others, and happens once.
import { createHash } from 'node:crypto';
import { readdirSync } from 'node:fs';
import { setTimeout as sleep } from 'node:timers/promises';
import * as tf from '@tensorflow/tfjs';
import '@tensorflow/tfjs-backend-wasm';
import { checkpointAt } from '@tutti/checkpoint';
import { elastic } from '@tutti/core';
import { distribute, restoreState, saveState } from '@tutti/tfjs';

const [TOKENS, LENGTH, WIDTH] = [6, 4, 16];
await tf.setBackend('wasm');

let seed = 0;
const random = () => tf.initializers.randomNormal({ stddev: 0.3, seed: ++seed });
const dense = (units, activation) => tf.layers.dense({ units, activation, kernelInitializer: random() });

/** Embeds tokens and their positions. The wasm backend has no gradient for the lookup of TensorFlow.js's own layer. */
class Embedding extends tf.layers.Layer {
  static className = 'TokensAndPositions';
  build() {
    this.tokens = this.addWeight('tokens', [TOKENS, WIDTH], 'float32', random());
    this.positions = this.addWeight('positions', [LENGTH, WIDTH], 'float32', random());
  }
  computeOutputShape = () => [null, LENGTH, WIDTH];
  call = (inputs) =>
    tf.tidy(() => {
      const embedded = [inputs].flat()[0].reshape([-1, TOKENS]).matMul(this.tokens.read());
      return embedded.reshape([-1, LENGTH, WIDTH]).add(this.positions.read());
    });
}

class Attention extends tf.layers.Layer {
  static className = 'Attention';
  computeOutputShape = ([shape]) => shape;
  call = ([queries, keys, values]) =>
    tf.tidy(() => queries.matMul(keys, false, true).div(Math.sqrt(WIDTH)).softmax().matMul(values));
}

function block(input) {
  const residual = (x, change) => tf.layers.layerNormalization().apply(tf.layers.add().apply([x, change]));
  const attended = residual(input, new Attention({}).apply([0, 1, 2].map(() => dense(WIDTH).apply(input))));
  return residual(attended, dense(WIDTH).apply(dense(2 * WIDTH, 'relu').apply(attended)));
}

const inputs = tf.input({ shape: [LENGTH, TOKENS] });
const model = tf.model({ inputs, outputs: dense(TOKENS, 'softmax').apply(block(new Embedding({}).apply(inputs))) });
model.compile({ optimizer: tf.train.adam(0.02), loss: 'categoricalCrossentropy' });

/** The shares are uneven, and the last group of an epoch is short. */
function shareOf(rank) {
  const tokens = tf.randomUniform([37 - 9 * rank, LENGTH], 0, TOKENS, 'float32', 1 + rank).floor();
  return [tokens, tokens.reverse(1)].map((one) => tf.oneHot(one.toInt(), TOKENS).toFloat());
}

let epoch = 0;
const save = () => ({ epoch, state: saveState({ model }) });
function restore(saved) {
  epoch = saved.epoch;
  restoreState({ model }, saved.state);
}

await elastic({ save, restore, minRanks: 2, checkpoint: checkpointAt('run', { everyMs: 0 }) }, async (comm, commit) => {
  const initialEpoch = epoch;
  const restarts = await comm.allReduce(Number(process.env.TUTTI_RESTARTS ?? 0));
  async function onBatchEnd(batch) {
    if (process.env.KILL !== `${epoch}:${batch}` || restarts > 0) return;
    while (!readdirSync('run').some((name) => /^checkpoint-\d+$/.test(name))) await sleep(5);
    await comm.barrier();
    if (Number(process.env.KILL_RANK ?? comm.rank) === comm.rank) process.kill(process.pid, 'SIGKILL');
  }
  function onEpochEnd() {
    epoch++;
    return commit();
  }

  await distribute(comm, model, { accumulate: 2, clipNorm: 0.5, bucketBytes: 1024 });
  const [xs, ys] = shareOf(comm.rank);
  const callbacks = { onBatchEnd, onEpochEnd };
  await model.fit(xs, ys, { initialEpoch, epochs: 8, batchSize: 8, shuffle: false, callbacks });

  const text = JSON.stringify(saveState({ model }));
  const [digest, loss] = [createHash('sha256').update(text).digest('hex'), model.evaluate(...shareOf(0)).arraySync()];
  console.log(JSON.stringify({ initialEpoch, updates: model.optimizer.iterations, loss, digest }));
});
