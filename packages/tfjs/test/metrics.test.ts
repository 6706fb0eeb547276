// Metrics that are not means over examples, and batches that have no examples.
import { distribute } from '@tutti/tfjs';
import { afterEach, expect, test } from 'vitest';
import { datasetOf, disposeOwned, examples, IN_ORDER, modelOf, own, weightsOf } from './models.js';
import { expectAlike, failure, onEachBackend, onRanks, tf } from './world.js';

const worst = (targets, outputs) => targets.sub(outputs).abs().max();
/** It has a value for each example, and yet depends on the whole batch. */
const relative = (targets, outputs) => targets.sub(outputs).abs().div(worst(targets, outputs));
const METRICS = ['precision', 'mae', tf.metrics.recall, tf.metrics.r2Score, worst, relative];

/** Its outputs are its inputs, and stay so. */
function identity(metrics, { outputs = 1, shape = [1] } = {}) {
  const input = tf.input({ shape });
  const layerOf = () => tf.layers.dense({ units: 1, kernelInitializer: 'ones', useBias: false });
  const model = own(
    tf.model({ inputs: input, outputs: Array.from({ length: outputs }, () => layerOf().apply(input)) }),
  );
  model.compile({ optimizer: own(tf.train.sgd(0)), loss: 'meanSquaredError', metrics: metrics(model) });
  return model;
}

/** An example is two digits: its prediction and its target. */
const pair = (batch) =>
  [0, 1].map((side) =>
    own(
      tf.tensor(
        batch.map((one) => Number(one[side])),
        [batch.length, 1],
      ),
    ),
  );
const dataset = (batches) =>
  tf.data.array(batches.map((_, i) => i)).map((i) => {
    const [xs, ys] = pair(batches[i]);
    return { xs, ys };
  });

const SHARES = [
  [['11', '10'], ['01']],
  [
    ['00', '00'],
    ['11', '00'],
    ['10', '11'],
  ],
  [],
];
const JOINED = [
  ['11', '10', '00', '00'],
  ['01', '11', '00'],
  ['10', '11'],
];

const WAYS = {
  fit: (model, batches) =>
    model.fit(...pair(batches.flat()), { ...IN_ORDER, batchSize: 2, validationData: pair(batches.flat()) }),
  'fitDataset with tensors': (model, batches) =>
    model.fitDataset(dataset(batches), { epochs: 1, validationData: pair(batches.flat()), validationBatchSize: 2 }),
  fitDataset: (model, batches) => model.fitDataset(dataset(batches), { epochs: 1, validationData: dataset(batches) }),
};

async function distributed(comm, model) {
  await distribute(comm, model);
  return model;
}

onEachBackend(() => {
  afterEach(disposeOwned);

  test("a perfect model's precision is 1, though one rank has no positives", () =>
    onRanks(2, async (comm) => {
      const model = await distributed(
        comm,
        identity(() => ['precision']),
      );
      const share = pair(comm.rank === 0 ? ['11', '11'] : ['00', '00']);
      const local = [];
      const onEpochEnd = () => tf.tidy(() => void local.push(model.evaluate(...share)[1].arraySync()));
      const { history } = await model.fit(...share, { ...IN_ORDER, validationData: share, callbacks: { onEpochEnd } });
      expect([history.precision, history.val_precision, await model.trainOnBatch(...share)]).toEqual([
        [1],
        [1],
        [0, 1],
      ]);
      // `evaluate` stays local, in a callback too.
      expect(local).toEqual([1 - comm.rank]);
    }));

  test.each(Object.keys(WAYS))('%s gives the metrics of one process that has the joined batches', async (way) => {
    const { history } = await WAYS.fitDataset(
      identity(() => METRICS),
      JOINED,
    );
    expect([history.precision[0], history.val_precision[0]]).toEqual(Array(2).fill(expect.closeTo(6 / 9, 5)));
    const ranks = await onRanks(3, async (comm) => {
      const model = await distributed(
        comm,
        identity(() => METRICS),
      );
      return (await WAYS[way](model, SHARES[comm.rank])).history;
    });
    expectAlike(ranks, history);
  });

  test('with several outputs, each metric reads its own', async () => {
    const make = () =>
      identity(({ outputNames: [a, b] }) => ({ [a]: ['mae', worst], [b]: 'precision' }), { outputs: 2 });
    async function run(model, batch) {
      const [xs, ys] = pair(batch);
      const data = [xs, [own(tf.tidy(() => ys.mul(3))), ys]];
      const { history } = await model.fit(...data, { ...IN_ORDER, validationData: data });
      const names = model.metricsNames.flatMap((name) => [name, `val_${name}`]);
      return { values: names.flatMap((name) => history[name]) };
    }
    const ranks = await onRanks(2, async (comm) => run(await distributed(comm, make()), SHARES[comm.rank][0]));
    expectAlike(ranks, await run(make(), JOINED[0]));
  });

  test('sequences of other lengths count as batches in turn would', () =>
    onRanks(3, async (comm) => {
      const model = await distributed(
        comm,
        identity(() => [worst], { shape: [null, 1] }),
      );
      const xs = own(tf.fill([1, comm.rank === 2 ? 3 : 2, 1], [1, 3, 9][comm.rank]));
      expect((await model.trainOnBatch(xs, own(tf.zerosLike(xs))))[1]).toBe((2 * 3 + 9) / 3);
    }));

  test('a validation dataset that throws between batches fails every rank', () =>
    onRanks(2, async (comm) => {
      const model = await distributed(
        comm,
        identity(() => ['precision']),
      );
      const validationData = tf.data.generator(function* () {
        for (const batch of JOINED) {
          const [xs, ys] = pair(batch);
          yield { xs, ys };
          if (comm.rank === 1) throw new Error('no such file');
        }
      });
      await expect(model.fitDataset(dataset(JOINED), { epochs: 1, validationData })).rejects.toEqual(
        comm.rank === 0 ? failure('ERR_REMOTE', 'no such file') : expect.not.objectContaining({ code: 'ERR_REMOTE' }),
      );
      expect(await comm.allReduce(1)).toBe(2);
    }));

  const EMPTY = {
    trainOnBatch: async (model, numbers) => ({ logs: await model.trainOnBatch(...examples(numbers)) }),
    fitDataset: async (model, numbers) => {
      const validationData = datasetOf(numbers.length > 0 ? [numbers] : [[], []]);
      return (await model.fitDataset(datasetOf([numbers]), { epochs: 1, validationData, classWeight: { 0: 1, 1: 2 } }))
        .history;
    },
    validationSplit: async (model, numbers) =>
      (await model.fit(...examples(numbers), { ...IN_ORDER, validationSplit: 0.5 })).history,
  };
  const normalising = (seed) => modelOf(seed, { between: [tf.layers.batchNormalization()], metrics: ['mae', worst] });

  test.each(Object.keys(EMPTY))('%s leaves out a rank whose batch is empty, with batch normalisation', async (way) => {
    const run = async (model, numbers) => ({ ...(await EMPTY[way](model, numbers)), weights: weightsOf(model) });
    const ranks = await onRanks(2, async (comm) =>
      run(await distributed(comm, normalising(1 + comm.rank)), comm.rank === 0 ? [] : [0, 1, 2, 3]),
    );
    expectAlike(ranks, await run(normalising(1), [0, 1, 2, 3]));
  });

  test('an empty validation batch among others changes nothing, and nor does a step that is empty everywhere', () =>
    onRanks(2, async (comm) => {
      const model = await distributed(comm, normalising(1));
      const before = weightsOf(model);
      expect(await model.trainOnBatch(...examples([]))).toEqual([NaN, NaN, NaN]);
      const run = (batches) => model.fitDataset(datasetOf([[]]), { epochs: 1, validationData: datasetOf(batches) });
      const { history } = await run([[comm.rank, 5]]);
      expect([(await run([[], [comm.rank, 5], []])).history, history.val_loss[0] > 0]).toEqual([history, true]);
      expect([weightsOf(model), model.optimizer.iterations]).toEqual([before, 0]);
    }));
});
