// Ranks whose copies of a model have come apart since `distribute`.
import { broadcastState, distribute, restoreState, saveState } from '@tutti/tfjs';
import { afterEach, expect, test, vi } from 'vitest';
import { datasetOf, disposeOwned, examples, IN_ORDER, modelOf, own, weightsOf } from './models.js';
import { failure, onEachBackend, onRanks, tf } from './world.js';

const METHODS = {
  fit: (model, numbers, args) => model.fit(...examples(numbers), { ...IN_ORDER, batchSize: 2, ...args }),
  fitDataset: (model, numbers) => model.fitDataset(datasetOf([numbers]), { epochs: 1 }),
  trainOnBatch: (model, numbers) => model.trainOnBatch(...examples(numbers)),
};

const compile = (model, more) =>
  model.compile({ optimizer: model.optimizer, loss: 'meanSquaredError', metrics: ['mae'], ...more });
const nudge = (variable) => tf.tidy(() => variable.assign(variable.add(1e-3)));
const withNormalisation = (seed) => modelOf(seed, { between: [tf.layers.batchNormalization()], metrics: ['mae'] });

/** What one rank does after a first step, and what the error then says of it. */
const CHANGES = {
  'restores other weights': [
    (model) => restoreState({ model, optimizer: null }, saveState({ model: withNormalisation(9) })),
    'weight 0, float32[3, 3], has values with the digest',
  ],
  'sets the last weight': [
    (model) => model.layers[2].setWeights(withNormalisation(9).layers[2].getWeights()),
    'weight 6,',
  ],
  'sets a moving mean': [(model) => nudge(model.layers[1].movingMean.read()), 'weight 4,'],
  'sets a moment': [
    (model) => nudge(model.optimizer.accumulatedSecondMoment[5].variable),
    'accumulatedSecondMoment[5]',
  ],
  'drops a moment': [(model) => model.optimizer.accumulatedSecondMoment.pop().variable.dispose(), 'nothing more'],
  'sets a power of beta': [(model) => nudge(model.optimizer.accBeta1), "the optimizer's accBeta1"],
  'sets the rate': [(model) => (model.optimizer.learningRate = 0.5), "rank 1: the optimizer's learningRate is 0.5"],
  'sets epsilon': [(model) => (model.optimizer.epsilon = 0.5), 'epsilon is 0.5'],
  'starts the optimizer again': [
    (model) => compile(model, { optimizer: own(tf.train.adam(0.01)) }),
    'iterations_ is 0',
  ],
  'compiles with another optimizer': [(model) => compile(model, { optimizer: own(tf.train.sgd(0.01)) }), 'SGD'],
  'compiles with another loss': [(model) => compile(model, { loss: 'hinge' }), 'rank 1: the loss hinge'],
  'compiles with a function as the loss': [(model) => compile(model, { loss: tf.losses.huberLoss }), 'huberLoss'],
  'compiles with another metric': [(model) => compile(model, { metrics: ['mse'] }), 'rank 1: the metrics [mse'],
  'freezes a layer': [(model) => (model.layers[0].trainable = false), '[0, 1] are frozen'],
  'freezes a layer and compiles': [
    (model) => {
      model.layers[0].trainable = false;
      compile(model);
    },
    '[0, 1, 4, 5] not trained',
  ],
};

onEachBackend((backend) => {
  afterEach(disposeOwned);

  test.each(Object.keys(CHANGES))('one rank %s: every way to train is ERR_MISMATCH, and takes no step', (name) =>
    onRanks(2, async (comm) => {
      const [model, [change, text]] = [withNormalisation(1 + comm.rank), CHANGES[name]];
      const trained = () => model.trainableWeights.map((weight) => weight.read().arraySync());
      await distribute(comm, model);
      await METHODS.trainOnBatch(model, [comm.rank, 5]);
      if (comm.rank === 1) change(model);
      const before = trained();
      for (const train of Object.values(METHODS).reverse())
        await expect(train(model, [comm.rank, 7])).rejects.toEqual(failure('ERR_MISMATCH', text));
      expect([trained(), await comm.allReduce(1)]).toEqual([before, 2]);
    }),
  );

  test('a compile with another rate is refused until broadcastState has made the ranks agree', () =>
    onRanks(3, async (comm) => {
      const model = modelOf(1 + comm.rank);
      await distribute(comm, model);
      compile(model, { optimizer: own(tf.train.sgd(comm.rank === 2 ? 0.2 : 0.1)) });
      await expect(METHODS.fit(model, [comm.rank])).rejects.toEqual(
        failure('ERR_MISMATCH', "ranks 0, 1: the optimizer's learningRate is 0.1\n  rank 2: "),
      );
      await broadcastState(comm, { model }, { root: 2 });
      await METHODS.fit(model, [comm.rank]);
      expect(await comm.allGatherObject(weightsOf(model))).toEqual(Array(3).fill(weightsOf(model)));
    }));

  test.each(['restores other weights', 'sets a moment', 'sets the rate', 'freezes a layer'])(
    'a callback that %s is refused at the next step, unless it does so on every rank',
    (name) =>
      onRanks(2, async (comm) => {
        const [change, text] = CHANGES[name];
        for (const everywhere of [true, false]) {
          const model = withNormalisation(1 + comm.rank);
          await distribute(comm, model);
          const callbacks = { onBatchEnd: (batch) => void (batch === 0 && (everywhere || comm.rank) && change(model)) };
          // Rank 1 has run out of batches by the step in question.
          const fitting = METHODS.fit(model, comm.rank === 0 ? [0, 1, 2, 3] : [4, 5], { callbacks });
          await (everywhere ? fitting : expect(fitting).rejects.toEqual(failure('ERR_MISMATCH', text)));
          expect(model.optimizer.iterations).toBe(everywhere ? 2 : 1);
        }
      }),
  );

  test('a change after the last step of a fit is found by the next call', () =>
    onRanks(2, async (comm) => {
      const model = withNormalisation(1 + comm.rank);
      await distribute(comm, model);
      const callbacks = { onBatchEnd: () => void (comm.rank === 1 && nudge(model.trainableWeights[1].read())) };
      await METHODS.fit(model, [comm.rank, 5], { callbacks });
      await expect(METHODS.trainOnBatch(model, [0, 1])).rejects.toEqual(failure('ERR_MISMATCH', 'weight 1,'));
    }));

  // Only the cpu backend hands out the array that holds a tensor.
  if (backend === 'cpu')
    test('fit finds a weight that was written in place', () =>
      onRanks(2, async (comm) => {
        const model = modelOf(1 + comm.rank);
        await distribute(comm, model);
        await METHODS.fit(model, [comm.rank]);
        model.trainableWeights[3].read().dataSync()[1] += comm.rank;
        await expect(METHODS.fit(model, [comm.rank])).rejects.toEqual(failure('ERR_MISMATCH', 'weight 3,'));
      }));

  test('a fit that fails within an epoch leaves the moving statistics alike, so training can go on', () =>
    onRanks(2, async (comm) => {
      const model = withNormalisation(1 + comm.rank);
      await distribute(comm, model);
      const callbacks = { onBatchEnd: () => (comm.rank === 1 ? Promise.reject(new Error('no room')) : undefined) };
      await expect(METHODS.fit(model, [comm.rank, 5, 6, 7], { callbacks })).rejects.toThrow('no room');
      expect(await comm.allGatherObject(weightsOf(model))).toEqual(Array(2).fill(weightsOf(model)));
      await METHODS.fit(model, [comm.rank, 5]);
    }));

  test('steps that nothing else comes between read no weight', () =>
    onRanks(2, async (comm) => {
      const model = withNormalisation(1 + comm.rank);
      await distribute(comm, model);
      await METHODS.trainOnBatch(model, [comm.rank, 5]);
      const read = vi.spyOn(model.trainableWeights[0].read(), 'data');
      for (const number of [6, 7]) await METHODS.trainOnBatch(model, [comm.rank, number]);
      expect(read).not.toHaveBeenCalled();
      await METHODS.fit(model, [0, 1, 2, 3], { epochs: 2 });
      expect(read).toHaveBeenCalledOnce();
    }));
});
