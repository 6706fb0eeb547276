// `accumulate` and `clipNorm`. The expected values come from TensorFlow.js alone, in one process with whole batches.
import { none, topK } from '@tutti/compression';
import { broadcastState, distribute, restoreState, saveState } from '@tutti/tfjs';
import { afterEach, expect, test } from 'vitest';
import { datasetOf, dense, disposeOwned, examples, IN_ORDER, modelOf, own, range, weightsOf } from './models.js';
import { expectAlike, failure, near, onEachBackend, onRanks, tf } from './world.js';

/** Makes a model's optimizer clip as TensorFlow's `clip_by_global_norm` does. Returns the norms that it has seen. */
function clipping(model, clipNorm) {
  const [norms, apply] = [[], model.optimizer.applyGradients.bind(model.optimizer)];
  model.optimizer.applyGradients = (list) =>
    tf.tidy(() => {
      const norm = Math.hypot(...list.flatMap(({ tensor }) => [...tensor.dataSync()]));
      norms.push(norm);
      apply(list.map(({ name, tensor }) => ({ name, tensor: tensor.mul(Math.min(1, clipNorm / norm)) })));
    });
  return norms;
}

/** Adam would hide a gradient that is wrong by a factor. */
const plain = (seed) => modelOf(seed, { optimizer: 'momentum' });
const outcome = (model) => ({ weights: weightsOf(model), updates: [model.optimizer.iterations] });

async function alone(batches, { epochs = 1, clipNorm = Infinity } = {}) {
  const model = plain(1);
  clipping(model, clipNorm);
  await model.fitDataset(datasetOf(batches), { epochs });
  return outcome(model);
}

async function distributed(comm, options) {
  const model = plain(1 + comm.rank);
  await distribute(comm, model, options);
  return model;
}

const METHODS = {
  fit: (model, batches, args) => model.fit(...examples(batches.flat()), { ...IN_ORDER, batchSize: 2, ...args }),
  fitDataset: (model, batches, args) => model.fitDataset(datasetOf(batches), { epochs: 1, ...args }),
};
const pairs = (begin, end) => range(0, (end - begin + 1) >> 1).map((i) => range(begin + 2 * i, end).slice(0, 2));
/** Rank 0 runs out within a group, rank 1 ends with a group of one short batch, and rank 2 has nothing. */
const UNEVEN = [pairs(0, 7), pairs(10, 23), []];
const JOINED = [[...range(0, 6), ...range(10, 16)], [6, ...range(16, 22)], [22]];

onEachBackend(() => {
  afterEach(disposeOwned);

  test.each(Object.keys(METHODS).flatMap((method) => [undefined, 1.2].map((clipNorm) => [method, clipNorm])))(
    '%s with clipNorm %s: uneven and empty shares, and a short last group',
    async (method, clipNorm) => {
      const ranks = await onRanks(3, async (comm) => {
        const model = await distributed(comm, { accumulate: 3, clipNorm, bucketBytes: 8 });
        await METHODS[method](model, UNEVEN[comm.rank], { epochs: 2 });
        return outcome(model);
      });
      expectAlike(ranks, await alone(JOINED, { epochs: 2, clipNorm }));
    },
  );

  test('the limit of the tests above clips some updates and not others', async () => {
    const model = plain(1);
    const norms = clipping(model, 1.2);
    await model.fitDataset(datasetOf(JOINED), { epochs: 2 });
    expect(new Set(norms.map((norm) => norm > 1.2)), norms.join()).toEqual(new Set([true, false]));
  });

  test('class weights, a regulariser and a weight that two layers share', async () => {
    async function run(seed, numbers, batchSize, prepare) {
      const input = tf.input({ shape: [3] });
      const shared = dense(3, seed, { kernelRegularizer: tf.regularizers.l2({ l2: 0.1 }) });
      const outputs = dense(2, seed + 1).apply(shared.apply(shared.apply(input)));
      const model = tf.model({ inputs: input, outputs });
      model.weights.forEach(own);
      model.compile({ optimizer: own(tf.train.sgd(0.1)), loss: 'meanSquaredError' });
      await prepare(model);
      const args = { ...IN_ORDER, batchSize, epochs: 2, classWeight: { 0: 1, 1: 3 } };
      const { history } = await model.fit(...examples(numbers), args);
      return { ...outcome(model), ...history };
    }
    const ranks = await onRanks(2, (comm) =>
      run(
        1 + 9 * comm.rank,
        range(0, 11).filter((i) => i % 2 === comm.rank),
        2,
        (model) => distribute(comm, model, { accumulate: 2, clipNorm: 0.3, bucketBytes: 1 }),
      ),
    );
    expectAlike(ranks, await run(1, range(0, 11), 8, (model) => clipping(model, 0.3)));
  });

  test('sample weights, which TensorFlow.js refuses, are an error on every rank', () =>
    onRanks(2, async (comm) => {
      const model = await distributed(comm, { accumulate: 2 });
      const args = comm.rank === 1 ? { sampleWeight: own(tf.ones([2])) } : {};
      await expect(METHODS.fit(model, [[0, 1]], args)).rejects.toThrow('sample weight is not supported');
    }));

  test('trainOnBatch updates at every third call, and fit completes the group that it leaves', async () => {
    const ranks = await onRanks(2, async (comm) => {
      const [model, updates] = [await distributed(comm, { accumulate: 3, clipNorm: 0.5 }), []];
      for (const batches of [
        [[0], [1, 2]],
        [[3, 4], []],
        [[], []],
        [[5], [6]],
      ]) {
        await model.trainOnBatch(...examples(batches[comm.rank]));
        updates.push(model.optimizer.iterations);
      }
      expect(updates).toEqual([0, 0, 1, 1]);
      await METHODS.fit(model, [[7 + comm.rank]]);
      return outcome(model);
    });
    expectAlike(ranks, await alone([range(0, 5), range(5, 9)], { clipNorm: 0.5 }));
  });

  test('the gradients travel once for each update', async () => {
    const sent = (accumulate) =>
      onRanks(2, async (comm) => {
        const model = modelOf(1, { units: 4000, optimizer: 'sgd' });
        await distribute(comm, model, { accumulate });
        const before = comm.stats().bytesSent;
        await METHODS.fit(model, pairs(0, 8));
        return Math.floor((comm.stats().bytesSent - before) / (4 * model.countParams()));
      });
    expect([await sent(1), await sent(4)]).toEqual([
      [4, 4],
      [1, 1],
    ]);
  });

  test.each([
    ['none, for all', () => none()],
    ['none, for one', () => [undefined, undefined, none()]],
    ['topK', () => topK({ ratio: 0.3 })],
  ])('with the compressor %s, a group is as one batch', async (name, make) => {
    const run = (accumulate, batchSize) =>
      onRanks(2, async (comm) => {
        const model = await distributed(comm, { accumulate, clipNorm: 0.5, compressor: make() });
        await METHODS.fit(model, [range(0, 7), range(10, 19)][comm.rank], { batchSize });
        return outcome(model);
      });
    const whole = [[0, 1, 2, 3, 10, 11, 12, 13], [4, 5, 6, 14, 15, 16, 17], [18]];
    expectAlike(await run(2, 2), name === 'topK' ? (await run(1, 4))[0] : await alone(whole, { clipNorm: 0.5 }));
  });

  test('stopTraining within a group makes an update of its batches', async () => {
    const ranks = await onRanks(2, async (comm) => {
      const model = await distributed(comm, { accumulate: 3 });
      const callbacks = { onBatchEnd: (batch) => void (model.stopTraining = batch === 1 && comm.rank === 1) };
      await METHODS.fit(model, pairs(10 * comm.rank, 10 * comm.rank + 8), { epochs: 2, callbacks });
      return outcome(model);
    });
    expectAlike(ranks, await alone([[0, 1, 2, 3, 10, 11, 12, 13]]));
  });

  test.each([1, 2])(
    'a failure at batch %i of 3 loses none of the batches before it, and counts none twice',
    async (at) => {
      const ranks = await onRanks(2, async (comm) => {
        const model = await distributed(comm, { accumulate: 3, bucketBytes: 1 });
        const batches = pairs(10 * comm.rank, 10 * comm.rank + 6);
        const onBatchBegin = (batch) => (batch === at && comm.rank === 1 ? Promise.reject(new Error('no')) : undefined);
        await expect(METHODS.fit(model, batches, { callbacks: { onBatchBegin } })).rejects.toThrow('no');
        await METHODS.fit(model, batches.slice(at));
        return outcome(model);
      });
      expectAlike(ranks, await alone([[...range(0, 6), ...range(10, 16)]]));
    },
  );

  test.each([NaN, Infinity])('with clipNorm, %s on one rank fails every rank, and harms no weight', async (odd) => {
    const ranks = await onRanks(2, async (comm) => {
      const model = await distributed(comm, { accumulate: 2, clipNorm: 0.5 });
      const [before, [xs, ys]] = [saveState({ model }), examples([0, 1, 2, 3])];
      const targets = comm.rank === 1 ? own(tf.tensor([odd, 0, 0, 0, 0, 0, 0, 0], [4, 2])) : ys;
      await expect(model.fit(xs, targets, { ...IN_ORDER, batchSize: 2 })).rejects.toEqual(
        failure('ERR_INVALID_ARGUMENT', `${model.trainableWeights[0].name} has a NaN or an infinity`),
      );
      expect(saveState({ model })).toEqual(before);
      await METHODS.fit(model, [[comm.rank]]);
      return outcome(model);
    });
    expectAlike(ranks, await alone([[0, 1]], { clipNorm: 0.5 }));
  });

  test('a norm too large for a float is clipped, and a norm of 0 is left alone', () =>
    onRanks(2, async (comm) => {
      for (const [target, expected] of [
        [1e30, [0.6, 0.8]],
        [0, [0, 0]],
      ]) {
        const layer = tf.layers.dense({ inputShape: [2], units: 1, useBias: false, kernelInitializer: 'zeros' });
        const model = own(tf.sequential({ layers: [layer] }));
        model.compile({ optimizer: own(tf.train.sgd(1)), loss: 'meanSquaredError' });
        await distribute(comm, model, { clipNorm: 1 });
        await model.trainOnBatch(own(tf.tensor([[3, 4]])), own(tf.tensor([[target]])));
        expect(weightsOf(model)).toEqual(near(expected));
      }
    }));

  test('saveState refuses within a group, and restoreState begins the group again', async () => {
    const ranks = await onRanks(2, async (comm) => {
      const model = await distributed(comm, { accumulate: 2 });
      const step = (number) => model.trainOnBatch(...examples([number + comm.rank]));
      for (const number of [0, 2]) await step(number);
      const saved = saveState({ model });
      await step(20);
      const { optimizer } = model;
      for (const owners of [{ model }, { optimizer }, { model: model.weights, optimizer }])
        expect(() => saveState(owners)).toThrow(failure('ERR_INVALID_ARGUMENT', 'accumulated 1 batch for'));
      expect(saveState({ model, optimizer: null }).weights).toEqual(saved.weights);
      if (comm.rank === 0) restoreState({ model }, saved);
      await expect(step(30)).rejects.toEqual(failure('ERR_MISMATCH', 'rank 1: 1 batches are accumulated'));
      await broadcastState(comm, { model }, { root: 0 });
      for (const number of [4, 6]) await step(number);
      return outcome(model);
    });
    expectAlike(ranks, await alone([range(0, 4), range(4, 8)]));
  });

  test("after a shrink within a group, the survivors' batches still count", async () => {
    const ranks = await onRanks(3, async (comm) => {
      const model = await distributed(comm, { accumulate: 2 });
      await model.trainOnBatch(...examples([comm.rank]));
      await comm.barrier();
      if (comm.rank === 0) return comm.close().then(() => []);
      await expect(model.trainOnBatch(...examples([9]))).rejects.toEqual(failure('ERR_PEER_LOST', ''));
      const survivors = await comm.shrink();
      await distribute(survivors, model, { accumulate: 2 });
      await model.trainOnBatch(...examples([3 + survivors.rank]));
      await survivors.close();
      return [outcome(model)];
    });
    expectAlike(ranks.flat(), await alone([[1, 2, 3, 4]]));
  });

  test('a layer that is frozen within a group is not updated, and the others lose nothing', async () => {
    const ranks = await onRanks(2, async (comm) => {
      const model = await distributed(comm, { accumulate: 2 });
      await model.trainOnBatch(...examples([comm.rank]));
      model.layers[0].trainable = false;
      model.compile({ optimizer: model.optimizer, loss: 'meanSquaredError' });
      await model.trainOnBatch(...examples([2 + comm.rank]));
      return outcome(model);
    });
    const frozen = modelOf(1, { optimizer: 'momentum', frozen: 0 });
    await frozen.trainOnBatch(...examples(range(0, 4)));
    expectAlike(ranks, outcome(frozen));
  });

  test.each([
    [{ accumulate: 2 }, 'accumulate is 2'],
    [{ clipNorm: 0.5 }, 'clipNorm is 0.5'],
    [{ bucketBytes: 64 }, 'bucketBytes is 64'],
    [{ compressor: none() }, 'the compressors are [none'],
  ])('ranks that differ in %j are told', (options, text) =>
    onRanks(2, (comm) =>
      expect(distributed(comm, comm.rank === 1 ? options : {})).rejects.toEqual(failure('ERR_MISMATCH', text)),
    ),
  );

  test('bad values are refused', () =>
    onRanks(1, (comm) => {
      const refuses = (options, text) =>
        expect(() => distribute(comm, plain(1), options)).toThrow(failure('ERR_INVALID_ARGUMENT', text));
      for (const accumulate of [0, 1.5, '2', null, Infinity])
        refuses({ accumulate }, '`accumulate` must be an integer');
      for (const clipNorm of [0, -1, NaN, '1', null]) refuses({ clipNorm }, '`clipNorm` must be a number above 0');
    }));
});
