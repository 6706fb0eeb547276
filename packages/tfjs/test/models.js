// Small models, their optimizers and their data.
import { tf, valuesOf } from './world.js';

export const OPTIMIZERS = {
  sgd: () => tf.train.sgd(0.05),
  momentum: () => tf.train.momentum(0.05, 0.9),
  nesterov: () => tf.train.momentum(0.05, 0.9, true),
  rmsprop: () => tf.train.rmsprop(0.01, 0.9, 0.5),
  'centered rmsprop': () => tf.train.rmsprop(0.01, 0.9, 0.5, 1e-9, true),
  adagrad: () => tf.train.adagrad(0.1),
  adadelta: () => tf.train.adadelta(1, 0.9, 1e-4),
  adam: () => tf.train.adam(0.01),
  adamax: () => tf.train.adamax(0.01, 0.9, 0.999, 1e-7, 0.1),
};

const held = [];

/** Has `disposeOwned` dispose a tensor, a model or an optimizer. */
export const own = (thing) => (held.push(thing), thing);

export function disposeOwned() {
  for (const thing of held.splice(0)) {
    thing.dispose();
    // The momentum optimizer's `dispose` forgets its learning rate.
    if (thing.constructor === tf.MomentumOptimizer) thing.c.dispose();
  }
}

export const dense = (units, seed, more) =>
  tf.layers.dense({ units, activation: 'tanh', kernelInitializer: tf.initializers.glorotNormal({ seed }), ...more });

/** From three inputs to two outputs. */
export function modelOf(seed, { optimizer = 'adam', between = [], units = 3, frozen, ...compile } = {}) {
  const layers = [dense(units, seed, { inputShape: [3] }), ...between, dense(2, seed + 50)];
  const model = own(tf.sequential({ layers }));
  if (frozen !== undefined) layers[frozen].trainable = false;
  model.compile({ optimizer: own(OPTIMIZERS[optimizer]()), loss: 'meanSquaredError', ...compile });
  return model;
}

/** The examples with these numbers, as [xs, ys]. */
export function examples(numbers) {
  const column = (width, salt) =>
    own(
      tf.tensor(
        numbers.flatMap((number) => [...valuesOf(width, number, salt)].map((value) => value / 4)),
        [numbers.length, width],
      ),
    );
  return [column(3, 0), column(2, 1)];
}

export const range = (begin, end) => Array.from({ length: end - begin }, (_, i) => begin + i);

export const datasetOf = (batches) =>
  tf.data.array(range(0, batches.length)).map((i) => {
    const [xs, ys] = examples(batches[i]);
    return { xs, ys };
  });

export const weightsOf = (model) =>
  model.layers.flatMap((layer) => layer.getWeights().flatMap((one) => [...one.dataSync()]));

export const IN_ORDER = { shuffle: false, verbose: 0 };
