import { readFileSync } from 'node:fs';
import { deserialize, serialize } from 'node:v8';
import { averageGradients, broadcastState, broadcastVariables, restoreState, saveState } from '@tutti/tfjs';
import { topK } from '@tutti/compression';
import { afterEach, expect, test } from 'vitest';
import { dense, disposeOwned, examples, IN_ORDER, modelOf, OPTIMIZERS, own, range, weightsOf } from './models.js';
import { failure, onEachBackend, onRanks, tf } from './world.js';

const train = (model, steps) => model.fit(...examples(range(0, 2 * steps)), { ...IN_ORDER, batchSize: 2 });

onEachBackend((backend) => {
  afterEach(disposeOwned);

  test.each(Object.keys(OPTIMIZERS))(
    '%s goes on with the same bits, however far the receiver had come',
    async (optimizer) => {
      const [original, fresh, ahead] = [1, 2, 3].map((seed) => modelOf(seed, { optimizer }));
      const start = saveState({ model: fresh });
      await train(original, 7);
      await train(ahead, 2);
      const saved = structuredClone(saveState({ model: original, optimizer: original.optimizer }));
      for (const model of [fresh, ahead]) restoreState({ model, optimizer: model.optimizer }, saved);
      expect(saveState({ model: fresh })).toEqual(saved);
      for (const model of [original, fresh, ahead]) await train(model, 3);
      expect([weightsOf(fresh), weightsOf(ahead)]).toEqual([weightsOf(original), weightsOf(original)]);
      expect(fresh.optimizer.iterations).toBe(10);

      // And back to before the first step, when there were no accumulators.
      restoreState({ model: ahead }, start);
      const again = modelOf(2, { optimizer });
      for (const model of [ahead, again]) await train(model, 2);
      expect(weightsOf(ahead)).toEqual(weightsOf(again));
    },
  );

  test.each(Object.keys(OPTIMIZERS))("broadcastState gives every rank the root's %s", async (optimizer) => {
    const alone = modelOf(2, { optimizer });
    await train(alone, 4);
    await train(alone, 2);
    const ranks = await onRanks(3, async (comm) => {
      const model = modelOf(1 + comm.rank, { optimizer });
      if (comm.rank > 0) await train(model, 4 / comm.rank);
      await broadcastState(comm, { model, optimizer: model.optimizer }, { root: 1 });
      await train(model, 2);
      return weightsOf(model);
    });
    expect(ranks).toEqual(Array(3).fill(weightsOf(alone)));
  });

  test.each(['sgd', 'momentum', 'adam'])(
    'a learning rate that a schedule has changed is part of the state of %s',
    async (optimizer) => {
      const [original, copy] = [modelOf(1, { optimizer }), modelOf(2, { optimizer })];
      if (optimizer === 'adam') original.optimizer.learningRate = 0.3;
      else original.optimizer.setLearningRate(0.3);
      tf.tidy(() => restoreState({ model: copy }, saveState({ model: original })));
      for (const model of [original, copy]) await train(model, 2);
      expect(weightsOf(copy)).toEqual(weightsOf(original));
    },
  );

  test('a saved state shares no memory with the model, and comes through broadcastObject', () =>
    onRanks(2, async (comm) => {
      const model = modelOf(1 + comm.rank);
      await train(model, 1);
      const sent = saveState({ model });
      const saved = await comm.broadcastObject(sent, { root: 0 });
      restoreState({ model }, saved);
      const weights = weightsOf(model);
      for (const state of [sent, saved, saveState({ model })]) for (const { values } of state.weights) values.fill(9);
      expect(await comm.allGatherObject(weightsOf(model))).toEqual([weights, weights]);
    }));

  test("variables and an optimizer of a loop of one's own", async () => {
    const make = (value) => ({
      model: tf.tidy(() => ({
        w: own(tf.variable(tf.fill([2], value))),
        n: own(tf.variable(tf.scalar(value, 'int32'), false)),
      })),
      optimizer: own(tf.train.adam(0.1)),
    });
    const step = ({ model, optimizer }) => optimizer.minimize(() => model.w.square().sum(), false, [model.w]);
    const [original, copy] = [make(1), make(5)];
    for (let i = 0; i < 3; i++) step(original);
    const saved = saveState(original);
    expect(() => restoreState({ ...copy, model: { a: copy.model.n, w: copy.model.w } }, saved)).toThrow(
      "the weight 'n' in place of `model['a']`",
    );
    restoreState(copy, saved);
    [original, copy].forEach(step);
    expect([copy.model.w.arraySync(), copy.model.n.arraySync()]).toEqual([original.model.w.arraySync(), 1]);
  });

  test('freezing a layer does not move its weights to another of the same shape', () => {
    const [original, copy] = [
      modelOf(1, { between: [dense(3, 7)] }),
      modelOf(2, { between: [dense(3, 8)], frozen: 0 }),
    ];
    restoreState({ model: copy }, saveState({ model: original }));
    expect(weightsOf(copy)).toEqual(weightsOf(original));
  });

  test('the weights of nested models, wrappers and recurrent layers are all copied, frozen or not', () => {
    function make(seed, trainable) {
      const inner = tf.sequential({ layers: [dense(2, seed, { inputShape: [2] }), dense(2, seed + 1)] });
      const recurrent = tf.layers.gru({ units: 1, recurrentInitializer: 'randomNormal', returnSequences: true });
      const last = tf.sequential({ layers: [dense(2, seed + 2, { inputShape: [3, 2] }), dense(2, seed + 3)] });
      const layers = [
        tf.layers.timeDistributed({ layer: inner, inputShape: [3, 2] }),
        tf.layers.bidirectional({ layer: recurrent, mergeMode: 'concat' }),
        last,
      ];
      const model = tf.sequential({ layers });
      for (const layer of [inner.layers[0], layers[1], last.layers[0]]) layer.trainable = trainable;
      // A wrapper does not dispose the weights of its layer.
      model.weights.forEach(own);
      return model;
    }
    const predict = (model) => tf.tidy(() => model.predict(tf.range(0, 6).reshape([1, 3, 2])).arraySync());
    const [original, copy] = [make(1, true), make(9, false)];
    const saved = saveState({ model: original });
    restoreState({ model: copy }, saved);
    expect([saved.weights.length, predict(copy)]).toEqual([14, predict(original)]);
  });

  test('a restored model can be saved and loaded by TensorFlow.js, with its optimizer', async () => {
    const [original, copy] = [modelOf(1), modelOf(2)];
    await train(original, 2);
    restoreState({ model: copy }, saveState({ model: original }));
    // Saving and loading leak tensors of their own.
    tf.engine().startScope();
    let artifacts;
    await copy.save(
      tf.io.withSaveHandler(async (given) => void (artifacts = given)),
      { includeOptimizer: true },
    );
    const loaded = own(await tf.loadLayersModel(tf.io.fromMemory(artifacts)));
    tf.engine().endScope();
    own(loaded.optimizer);
    const [fromFile, direct] = [saveState({ model: loaded }), saveState({ model: original })];
    expect([fromFile.weights, fromFile.optimizer.slots]).toEqual([direct.weights, direct.optimizer.slots]);
  });

  test('a state that does not fit is refused, and nothing changes', async () => {
    const [original, model] = [modelOf(1), modelOf(2)];
    await train(original, 2);
    const [saved, before] = [saveState({ model: original }), saveState({ model })];
    const stateOf = async (options) => {
      const other = modelOf(3, options);
      await train(other, 1);
      return saveState({ model: other });
    };
    const edited = (edit) => {
      const copy = structuredClone(saved);
      edit(copy);
      return copy;
    };
    for (const [state, text] of [
      [undefined, '`saved` must be what saveState gave'],
      [serialize(saved), '`saved` must be what saveState gave'],
      [{ ...saved, version: 2 }, 'version 2 of the format'],
      [JSON.parse(JSON.stringify(saved)), 'do not survive JSON'],
      [edited(({ optimizer }) => (optimizer.slots.accumulatedSecondMoment[3].values = new Float32Array(1))), 'damaged'],
      [edited(({ optimizer }) => delete optimizer.tensors.accBeta2), 'its optimizer has the fields'],
      [await stateOf({ units: 4 }), 'it has float32[3, 4] for `dense_'],
      [await stateOf({ between: [dense(3, 1)] }), 'it has 6 weights, and the model 4'],
      [await stateOf({ optimizer: 'adamax' }), 'its optimizer is Adamax, not Adam'],
      [await stateOf({ frozen: 0 }), 'trained other weights'],
      [saveState({ model: original, optimizer: null }), 'it has no optimizer'],
    ]) {
      expect(() => restoreState({ model }, state)).toThrow(failure('ERR_INVALID_ARGUMENT', text));
      expect(saveState({ model })).toEqual(before);
    }
    expect(() => restoreState({ model: model.weights }, saved)).toThrow('it has an optimizer, Adam, but none is given');
    restoreState({ model, optimizer: null }, saved);
    expect(saveState({ model })).toEqual({ ...before, weights: saved.weights });
  });

  const stored = (shape) => ({ dtype: 'float32', shape, values: new Float32Array(tf.util.sizeFromShape(shape)) });

  /** Every way to spoil one setting or the accumulators of a state, each as a new state. */
  function* spoilt(saved) {
    const edited = (edit) => {
      const copy = structuredClone(saved);
      edit(copy.optimizer);
      return copy;
    };
    for (const [name, value] of Object.entries(saved.optimizer.settings))
      for (const bad of [null, NaN, Infinity, String(value), typeof value === 'boolean' ? 1 : true])
        yield [name, edited(({ settings }) => (settings[name] = bad))];
    for (const bad of [-1, 0.5]) yield ['iterations_', edited(({ settings }) => (settings.iterations_ = bad))];
    const lists = Object.keys(saved.optimizer.slots).filter((name) => saved.optimizer.slots[name].length > 0);
    for (const names of [...lists.map((name) => [name]), ...(lists.length > 1 ? [lists] : [])]) {
      for (const edit of [
        (list) => list.pop(),
        (list) => list.splice(0),
        (list) => list.reverse(),
        (list) => (list[1] = stored([1])),
        (list) => (list[2].shape = list[2].shape.toReversed()),
        (list) => (list[3] = { ...list[3], dtype: 'int32', values: new Int32Array(2) }),
      ])
        yield [
          names.length > 1 ? 'accumulated' : names[0],
          edited(({ slots }) => names.forEach((name) => edit(slots[name]))),
        ];
    }
  }

  test.each(Object.keys(OPTIMIZERS))('a spoilt setting or accumulator of %s is refused by name', async (optimizer) => {
    const [original, model] = [modelOf(1, { optimizer }), modelOf(2, { optimizer })];
    await train(original, 2);
    const variablesOf = (one) => ({ model: one.trainableWeights, optimizer: one.optimizer });
    const before = saveState({ model });
    for (const [owners, saved] of [
      [{ model }, saveState({ model: original })],
      // As a state without an outline, which version 1 allows.
      [{ model }, { ...saveState({ model: original }), outline: undefined }],
      [variablesOf(model), saveState(variablesOf(original))],
      [{ optimizer: model.optimizer }, saveState({ optimizer: original.optimizer })],
    ]) {
      for (const [name, state] of spoilt(saved))
        expect(() => restoreState(owners, state)).toThrow(failure('ERR_INVALID_ARGUMENT', name));
    }
    expect(saveState({ model })).toEqual(before);
  });

  test("the optimizer of another model is refused, and one of the user's may have any setting that it saved", async () => {
    const [model, other] = [modelOf(1), modelOf(2, { units: 4 })];
    for (const one of [model, other]) await train(one, 1);
    expect(() => restoreState({ optimizer: model.optimizer }, saveState({ optimizer: other.optimizer }))).toThrow(
      '`accumulatedFirstMoment[0]` is float32[3, 4], not float32[3, 3]',
    );
    const optimizer = Object.assign(own(tf.train.sgd(1)), { last: null, best: Infinity, scale: 2 });
    const saved = saveState({ optimizer });
    restoreState({ optimizer: Object.assign(optimizer, { last: 1, best: 1 }) }, saved);
    expect([optimizer.last, optimizer.best]).toEqual([null, Infinity]);
    saved.optimizer.settings.scale = null;
    expect(() => restoreState({ optimizer }, saved)).toThrow('saved with (scale: number), and has (scale: null)');
  });

  test.each([
    [undefined, 1],
    [1, undefined],
  ])(
    'an optimizer that has served another compile is restored, with layer %s and then %s frozen',
    async (first, then) => {
      const [original, copy] = [modelOf(1, { frozen: first }), modelOf(2, { frozen: then })];
      await train(original, 1);
      original.layers[1].trainable = then === undefined;
      original.compile({ optimizer: original.optimizer, loss: 'meanSquaredError' });
      restoreState({ model: copy }, saveState({ model: original }));
      for (const model of [original, copy]) await train(model, 2);
      expect(weightsOf(copy)).toEqual(weightsOf(original));
    },
  );

  test.each([
    [{ units: 4 }, 'float32[3, 4]'],
    [{ optimizer: 'sgd' }, 'SGD'],
    [{ frozen: 0 }, 'weight 0: float32[3, 3], not trained'],
  ])('ranks that differ by %o get ERR_MISMATCH, and stay as they were', (options, text) =>
    onRanks(2, async (comm) => {
      const model = modelOf(1 + comm.rank, comm.rank === 1 ? options : {});
      const before = saveState({ model });
      await expect(broadcastState(comm, { model }, { root: 0 })).rejects.toEqual(failure('ERR_MISMATCH', text));
      expect(saveState({ model })).toEqual(before);
    }),
  );

  test('a bad call throws', () =>
    onRanks(1, async (comm) => {
      const model = modelOf(1);
      const refuses = (text, owners, code = 'ERR_INVALID_ARGUMENT') => {
        expect(() => saveState(owners)).toThrow(failure(code, text));
        expect(() => broadcastState(comm, owners, { root: 0 })).toThrow(failure(code, text));
      };
      refuses('as in { model, optimizer }', model);
      refuses('pass a `model`, an `optimizer` or both', {});
      refuses('there is no `optimiser`', { model, optimiser: model.optimizer });
      refuses('`optimizer` must be an Optimizer', { model, optimizer: 'adam' });
      refuses('`model` must be a LayersModel', { model: model.layers[0] });
      refuses(
        '`optimizer.memo` cannot be copied',
        { optimizer: Object.assign(own(tf.train.sgd(1)), { memo: new Map() }) },
        'ERR_UNSUPPORTED',
      );
      const disposed = tf.train.adam();
      disposed.dispose();
      refuses('`optimizer.accBeta1` is disposed', { optimizer: disposed });
      expect(() => broadcastState(comm, { model }, { root: 1 })).toThrow('`root` must be an integer from 0 to 0');
    }));

  test('lists of { name, tensor } are matched by position, and keep their names', () =>
    onRanks(2, async (comm) => {
      const named = (...tensors) => tensors.map((tensor, i) => ({ name: `${'ab'[i]}${comm.rank}`, tensor }));
      const variable = own(tf.tidy(() => tf.variable(tf.tensor1d([comm.rank, 4]))));
      const compressor = { [`a${comm.rank}`]: topK({ ratio: 0.5 }) };
      for (const [options, expected] of [
        [{}, [0.5, 4]],
        [{ compressor }, [0, 4]],
      ]) {
        const averages = await averageGradients(comm, named(variable, null), options);
        expect(averages.map(({ name, tensor }) => ({ name, tensor: tensor && own(tensor).arraySync() }))).toEqual(
          named(expected, null),
        );
      }
      await broadcastVariables(comm, named(variable), { root: 1 });
      expect([variable.arraySync(), saveState({ model: named(variable) })]).toEqual([
        [1, 4],
        saveState({ model: [variable] }),
      ]);
      const weights = await own(tf.train.sgd(1)).getWeights();
      own(weights[0].tensor);
      expect(() => broadcastVariables(comm, weights, { root: 0 })).toThrow('broadcastState copies an optimizer');
    }));

  // Never write this file again: it stands for what users have stored. It has each optimizer after three steps, with
  // the weights that two more steps then gave on the cpu backend.
  if (backend === 'cpu')
    test('a file of version 1 is restored', async () => {
      const stored = deserialize(readFileSync(new URL('state-version-1.bin', import.meta.url)));
      expect(Object.keys(stored)).toEqual(Object.keys(OPTIMIZERS));
      for (const [optimizer, { saved, later }] of Object.entries(stored)) {
        const model = modelOf(9, { optimizer, between: [tf.layers.batchNormalization()] });
        restoreState({ model }, saved);
        await train(model, 2);
        expect([saved.version, weightsOf(model)]).toEqual([1, later.map((value) => expect.closeTo(value, 5))]);
      }
    });
});
