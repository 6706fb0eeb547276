import { topK } from '@tutti/compression';
import { averageGradients, distribute, saveState } from '@tutti/tfjs';
import { afterEach, expect, test, vi } from 'vitest';
import {
  datasetOf,
  dense,
  disposeOwned,
  examples,
  IN_ORDER,
  modelOf,
  OPTIMIZERS,
  own,
  range,
  weightsOf,
} from './models.js';
import { expectAlike, failure, near, onEachBackend, onRanks, tf } from './world.js';

const outcome = (model, { history }) => ({ ...history, weights: weightsOf(model) });

/** Trains on a list of batches of two, by either method. */
const METHODS = {
  fit: (model, batches, args) => model.fit(...examples(batches.flat()), { ...IN_ORDER, batchSize: 2, ...args }),
  fitDataset: (model, batches, args) => model.fitDataset(datasetOf(batches), { epochs: 1, ...args }),
};
/** Three ranks' batches, and what one process must see to make the same steps. */
const UNEVEN = [
  [[0, 1], [2]],
  [
    [3, 4],
    [5, 6],
    [7, 8],
  ],
  [],
];
const JOINED = [
  [0, 1, 3, 4],
  [2, 5, 6],
  [7, 8],
];

/** The two forms that TensorFlow.js takes callbacks in. */
const FORMS = {
  'an object': (hooks) => hooks,
  'a Callback': (hooks) => [Object.assign(new tf.Callback(), hooks)],
};
const WAYS = Object.keys(METHODS).flatMap((method) => Object.keys(FORMS).map((form) => [method, form]));
const HOOKS = ['onTrainBegin', 'onEpochBegin', 'onBatchBegin', 'onBatchEnd', 'onEpochEnd', 'onTrainEnd'];

async function distributed(comm, options, ...rest) {
  const model = modelOf(1 + comm.rank, options);
  await distribute(comm, model, ...rest);
  return model;
}

// The ranks share a thread, so their variables have different names, and a rank that blocked would stop them all.
onEachBackend(() => {
  afterEach(disposeOwned);

  test.each(Object.keys(OPTIMIZERS))('by %s, two ranks match one process with the doubled batch', async (optimizer) => {
    const options = { optimizer, metrics: ['mae'] };
    const alone = modelOf(1, options);
    const history = await alone.fit(...examples(range(0, 12)), { ...IN_ORDER, batchSize: 4, epochs: 2 });
    const ranks = await onRanks(2, async (comm) => {
      const model = await distributed(comm, options);
      const shard = examples(range(0, 12).filter((i) => i % 2 === comm.rank));
      return outcome(model, await model.fit(...shard, { ...IN_ORDER, batchSize: 2, epochs: 2 }));
    });
    expectAlike(ranks, outcome(alone, history));
  });

  test.each(WAYS)('%s with %s: uneven shards, and validation after the last update', async (method, form) => {
    const alone = modelOf(1, { metrics: ['mae'] });
    const history = await METHODS.fitDataset(alone, JOINED, { epochs: 2, validationData: examples(range(20, 25)) });
    const sizes = [[], [], []];
    const ranks = await onRanks(3, async (comm) => {
      const model = await distributed(comm, { metrics: ['mae'] });
      const validationData = [examples([20, 21]), undefined, examples([22, 23, 24])][comm.rank];
      const callbacks = FORMS[form]({
        // A callback may be collective, on a rank that has run out too.
        onBatchBegin: () => comm.barrier(),
        onBatchEnd: async (batch, { size }) =>
          void sizes[comm.rank].push([batch, size, await comm.allReduce(size)].join()),
      });
      return outcome(model, await METHODS[method](model, UNEVEN[comm.rank], { epochs: 2, validationData, callbacks }));
    });
    expectAlike(ranks, outcome(alone, history));
    expect(sizes.map((list) => list.slice(3).join(' '))).toEqual([
      '0,2,4 1,1,3 2,0,2',
      '0,2,4 1,2,3 2,2,2',
      '0,0,4 1,0,3 2,0,2',
    ]);
  });

  test('validationSplit, a validation dataset and batchesPerEpoch', async () => {
    const alone = modelOf(1);
    const first = outcome(
      alone,
      await METHODS.fit(alone, [[0, 1, 4, 5, 2, 3, 6, 7]], { batchSize: 4, validationSplit: 0.5 }),
    );
    const args = { epochs: 2, batchesPerEpoch: 1, validationBatches: 1 };
    const second = outcome(
      alone,
      await METHODS.fitDataset(
        alone,
        [
          [0, 1],
          [2, 3],
        ],
        { ...args, validationData: datasetOf([[5, 6, 7], [9]]) },
      ),
    );
    const ranks = await onRanks(2, async (comm) => {
      const [model, { rank }] = [await distributed(comm), comm];
      const validationData = datasetOf([[[5], [6, 7]][rank], [9]]);
      return [
        outcome(model, await METHODS.fit(model, [range(4 * rank, 4 * rank + 4)], { validationSplit: 0.5 })),
        outcome(model, await METHODS.fitDataset(model, [[rank], [2 + rank]], { ...args, validationData })),
      ];
    });
    [first, second].forEach((expected, i) =>
      expectAlike(
        ranks.map((both) => both[i]),
        expected,
      ),
    );
  });

  test('several outputs, classWeight, a regulariser and a frozen layer', async () => {
    async function run(seed, numbers, batchSize, prepare) {
      const input = tf.input({ shape: [3] });
      const base = dense(3, seed, { trainable: false }).apply(input);
      const hidden = dense(3, seed + 1, { kernelRegularizer: tf.regularizers.l2({ l2: 0.1 }) }).apply(base);
      const model = own(
        tf.model({ inputs: input, outputs: [2, 3].map((salt) => dense(2, seed + salt).apply(hidden)) }),
      );
      model.compile({ optimizer: 'adam', loss: ['meanSquaredError', 'meanAbsoluteError'] });
      await prepare?.(model);
      const [[xs, ys], frozen] = [examples(numbers), model.layers[1].getWeights()[0].dataId];
      const classWeight = [
        { 0: 1, 1: 3 },
        { 0: 2, 1: 0.5 },
      ];
      const { history } = await model.fit(xs, [ys, ys], { ...IN_ORDER, batchSize, classWeight });
      expect(model.layers[1].getWeights()[0].dataId).toBe(frozen);
      return { losses: Object.values(history).flat(), weights: weightsOf(model) };
    }
    const ranks = await onRanks(2, (comm) =>
      run(
        1 + 9 * comm.rank,
        [0, 2, 4, 6].map((i) => i + comm.rank),
        2,
        (model) => distribute(comm, model),
      ),
    );
    expectAlike(ranks, await run(1, range(0, 8), 4));
  });

  test('a weight with no gradient is left alone, as on one rank', async () => {
    class Unused extends tf.layers.Layer {
      static className = 'Unused';
      build() {
        this.addWeight('spare', [2], 'float32', tf.initializers.ones());
      }
      call = (inputs) => [inputs].flat()[0].mul(1);
    }
    await onRanks(2, async (comm) => {
      const model = await distributed(comm, { between: [new Unused({})] });
      const applied = vi.spyOn(model.optimizer, 'applyGradients');
      await METHODS.fit(model, [[[0, 1]], []][comm.rank]);
      expect(applied.mock.calls.map(([list]) => list.map(({ tensor }) => tensor === null))).toEqual([
        [false, false, true, false, false],
      ]);
    });
  });

  test("batch normalisation's statistics become the mean of the ranks', by their examples", async () => {
    const options = () => ({ between: [tf.layers.batchNormalization({ momentum: 0.5 })] });
    const statistics = (model) => model.layers[1].nonTrainableWeights.flatMap((one) => [...one.read().dataSync()]);
    const [shards, alone] = [
      [[0, 1], [2, 3, 4, 5], []],
      [modelOf(1, options()), modelOf(1, options())],
    ];
    for (const rank of [0, 1]) await METHODS.fit(alone[rank], [shards[rank]], { batchSize: 4 });
    const [a, b] = alone.map(statistics);
    const ranks = await onRanks(3, async (comm) => {
      const [model, seen] = [await distributed(comm, options()), []];
      const callbacks = { onEpochEnd: () => void seen.push(statistics(model)) };
      await METHODS.fit(model, [shards[comm.rank]], { batchSize: 4, epochs: 2, callbacks });
      await model.trainOnBatch(...examples([comm.rank, 7]));
      return [...seen, saveState({ model })];
    });
    expect(ranks).toEqual(Array(3).fill(ranks[0]));
    expect(ranks[0][0]).toEqual(near(a.map((value, i) => (value + 2 * b[i]) / 3)));
  });

  test.each([[[]], [['mae']]])('trainOnBatch, with the metrics %j', async (metrics) => {
    const step = async (model, numbers) => {
      const result = await model.trainOnBatch(...examples(numbers));
      expect(Array.isArray(result)).toBe(metrics.length > 0);
      return { result: [result].flat(), weights: weightsOf(model) };
    };
    const ranks = await onRanks(2, async (comm) =>
      step(await distributed(comm, { metrics }), [[0], [1, 2]][comm.rank]),
    );
    expectAlike(ranks, await step(modelOf(1, { metrics }), [0, 1, 2]));
  });

  test.each(WAYS)('%s with %s: stopTraining on one rank stops all where it would stop one', async (method, form) => {
    const run = async (model, batches, hook, by = method) => {
      const calls = [];
      const note = (name) => (index) => {
        calls.push(name);
        if (name === hook && !(index === 0)) model.stopTraining = true;
      };
      const callbacks = FORMS[form](Object.fromEntries(HOOKS.map((name) => [name, note(name)])));
      const { epoch } = await METHODS[by](model, batches, { epochs: 3, callbacks });
      return { calls, epoch, steps: model.optimizer.iterations };
    };
    for (const hook of HOOKS) {
      const alone = await run(modelOf(1), JOINED, hook, 'fitDataset');
      // Rank 1 has the most batches, and rank 2 none.
      for (const stopper of [1, 2]) {
        const ranks = await onRanks(3, async (comm) =>
          run(await distributed(comm), UNEVEN[comm.rank], comm.rank === stopper && hook),
        );
        expect(ranks, `${hook} on rank ${stopper}`).toEqual([alone, alone, alone]);
      }
    }
  });

  test('earlyStopping on one rank sees the validation loss of all', async () => {
    const args = () => ({ epochs: 20, callbacks: tf.callbacks.earlyStopping({ minDelta: 1, patience: 2 }) });
    const alone = modelOf(1);
    const history = await METHODS.fit(alone, [[0, 1]], { ...args(), validationData: examples([5, 6]) });
    expect(history.epoch).toEqual([0, 1, 2]);
    const ranks = await onRanks(2, async (comm) => {
      const model = await distributed(comm);
      const more = comm.rank === 1 ? args() : { epochs: 20, validationData: examples([5, 6]) };
      return outcome(model, await METHODS.fit(model, [[comm.rank]], more));
    });
    expectAlike(ranks, outcome(alone, history));
  });

  test.each(WAYS)('%s with %s: a callback that throws fails every rank, and training can go on', (method, form) =>
    onRanks(3, async (comm) => {
      const [model, error] = [await distributed(comm), new RangeError('the disk is full')];
      for (const hook of HOOKS) {
        for (const thrower of [1, 2]) {
          const callbacks = FORMS[form]({
            [hook]: (index) => (comm.rank === thrower && index !== 0 ? Promise.reject(error) : undefined),
          });
          const thrown = await METHODS[method](model, UNEVEN[comm.rank], { epochs: 2, callbacks }).catch(
            (reason) => reason,
          );
          if (comm.rank === thrower) expect(thrown).toBe(error);
          else
            expect([thrown, thrown.ranks]).toEqual([
              failure('ERR_REMOTE', `rank ${thrower}: RangeError: the disk is full`),
              [thrower],
            ]);
        }
      }
      await METHODS[method](model, UNEVEN[comm.rank]);
      expect(await comm.allGatherObject(saveState({ model }))).toEqual(Array(3).fill(saveState({ model })));
    }),
  );

  test('a dataset that throws on one rank fails every rank', () =>
    onRanks(2, async (comm) => {
      const dataset = tf.data.generator(function* () {
        if (comm.rank === 1) throw new Error('no such file');
        const [xs, ys] = examples([0, 1]);
        yield { xs, ys };
      });
      await expect((await distributed(comm)).fitDataset(dataset, { epochs: 1 })).rejects.toThrow(
        comm.rank === 0 ? /ERR_REMOTE[^]*no such file/ : /^(?!ERR_).*no such file/,
      );
    }));

  test("bad data on one rank, or calls that differ, are every rank's error", () =>
    onRanks(2, async (comm) => {
      const [model, [xs, ys]] = [await distributed(comm), examples([0, 1])];
      for (const method of ['fit', 'trainOnBatch'])
        await expect(model[method](comm.rank === 0 ? xs : ys, ys)).rejects.toThrow(
          comm.rank === 0 ? /ERR_REMOTE: \w+ failed on rank 1[^]*expected/ : /^input expected/,
        );
      await expect(model.fit(xs, ys, { epochs: 1 + comm.rank })).rejects.toEqual(
        failure('ERR_MISMATCH', 'rank 1: fit from epoch 0 up to 2'),
      );
      expect([model.optimizer.iterations, await comm.allReduce(1)]).toEqual([0, 2]);
    }));

  test.each(WAYS)('%s with %s: a lost rank is the error of fit, and the survivors go on', async (method, form) => {
    const alone = modelOf(1);
    await METHODS.fitDataset(alone, [
      [0, 1, 2, 3, 4, 5],
      [6, 7, 8, 9],
    ]);
    const ranks = await onRanks(3, async (comm) => {
      const model = await distributed(comm);
      const callbacks = FORMS[form]({
        onBatchBegin: async (batch) => void (batch === 1 && comm.rank === 0 && (await comm.close())),
      });
      const batches = [range(2 * comm.rank, 2 * comm.rank + 2), [10, 11]];
      const thrown = await METHODS[method](model, batches, { epochs: 2, callbacks }).catch((reason) => reason);
      if (comm.rank === 0) return [];
      expect(thrown).toBe(comm.error);
      expect([thrown.code, thrown.ranks]).toEqual(['ERR_PEER_LOST', [0]]);
      const survivors = await comm.shrink();
      await distribute(survivors, model);
      await METHODS[method](model, [range(6 + 2 * survivors.rank, 8 + 2 * survivors.rank)]);
      await survivors.close();
      return [{ weights: weightsOf(model) }];
    });
    expectAlike(ranks.flat(), { weights: weightsOf(alone) });
  });

  test('it lasts through another compile, and holds a fit that comes before it has resolved', async () => {
    async function run(model, numbers) {
      await METHODS.fit(model, [numbers]);
      model.layers[0].trainable = false;
      model.compile({ optimizer: own(tf.train.sgd(0.1)), loss: 'meanAbsoluteError' });
      return outcome(model, await METHODS.fit(model, [numbers]));
    }
    const ranks = await onRanks(2, (comm) => {
      const model = modelOf(1 + comm.rank);
      void distribute(comm, model);
      return run(model, [comm.rank]);
    });
    expectAlike(ranks, await run(modelOf(1), [0, 1]));
  });

  test('a compressor, for all weights or by name, does what it does in averageGradients', () =>
    onRanks(2, async (comm) => {
      const [xs, ys] = examples([comm.rank, 5]);
      const makers = [
        () => topK({ ratio: 0.3 }),
        (model) => ({ [model.trainableWeights[2].name]: topK({ ratio: 0.3 }) }),
      ];
      for (const make of makers) {
        const [model, byHand] = [modelOf(1), modelOf(1)];
        await distribute(comm, model, { compressor: make(model) });
        await model.fit(xs, ys, { ...IN_ORDER, epochs: 3 });
        const [compressor, variables] = [make(byHand), byHand.trainableWeights.map((weight) => weight.read())];
        for (let step = 0; step < 3; step++) {
          const { value, grads } = tf.variableGrads(
            () => tf.metrics.meanSquaredError(ys, byHand.apply(xs)).mean(),
            variables,
          );
          const averages = await averageGradients(
            comm,
            variables.map(({ name }) => ({ name, tensor: grads[name] })),
            { compressor },
          );
          byHand.optimizer.applyGradients(averages);
          tf.dispose([value, grads, averages]);
        }
        expect(weightsOf(model)).toEqual(near(weightsOf(byHand)));
      }
    }));

  test('a bad call throws, and so does training twice at once', () =>
    onRanks(1, async (comm) => {
      const model = modelOf(1);
      const refuses = (text, ...args) =>
        expect(() => distribute(...args)).toThrow(failure('ERR_INVALID_ARGUMENT', text));
      refuses('`comm` must be a Communicator', model, comm);
      refuses('`model` must be a LayersModel', comm, { model });
      refuses('must be compiled first', comm, own(tf.sequential({ layers: [dense(1, 1, { inputShape: [1] })] })));
      refuses('there is no option `root`', comm, model, { root: 0 });
      refuses('distribute: `bucketBytes` must be', comm, model, { bucketBytes: 0 });
      refuses("`compressor['kernel']` has no gradient. They are dense_", comm, model, {
        compressor: { kernel: topK({ ratio: 0.1 }) },
      });
      await distribute(comm, model);
      const running = METHODS.fit(model, [[0, 1]]);
      refuses('the model is training', comm, model);
      await expect(METHODS.fit(model, [[0, 1]])).rejects.toThrow('already training');
      expect((await running).epoch).toEqual([0]);
    }));
});

// TensorFlow.js keeps the tensors of a gradient that was left unfinished, so this cannot be among the tests above.
test('a loss that throws on one rank fails every rank, and leaks no more than it does alone', async () => {
  const error = new Error('no such class');
  const loss = () => {
    throw error;
  };
  async function leakOf(run) {
    const before = tf.memory().numTensors;
    await run();
    disposeOwned();
    return tf.memory().numTensors - before;
  }
  const alone = await leakOf(() => expect(METHODS.fitDataset(modelOf(1, { loss }), [[0, 1]])).rejects.toBe(error));
  const together = await leakOf(() =>
    onRanks(2, async (comm) => {
      const model = await distributed(comm, comm.rank === 1 ? { loss } : {});
      await expect(METHODS.fitDataset(model, [[0, 1]])).rejects.toEqual(
        comm.rank === 1 ? error : failure('ERR_REMOTE', 'no such class'),
      );
      expect(model.optimizer.iterations).toBe(0);
    }),
  );
  expect(together).toBeLessThanOrEqual(alone);
});
