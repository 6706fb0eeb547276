// Gradients that travel during the backward pass, by `distributedGradients` and by `fit`, and `allReduceTensor`.
import { allReduceTensor, averageGradients, distribute, distributedGradients } from '@tutti/tfjs';
import { afterEach, describe, expect, onTestFinished, test, vi } from 'vitest';
import { dense, disposeOwned, examples, IN_ORDER, modelOf, own, range, weightsOf } from './models.js';
import { expectAlike, failure, onEachBackend, onRanks, tf, valuesOf } from './world.js';

const variableOf = (shape, salt, trainable) =>
  own(tf.tidy(() => tf.variable(tf.tensor(valuesOf(tf.util.sizeFromShape(shape), 0, salt), shape).div(8), trainable)));
const chainOf = (length, side = 2) => range(0, length).map((i) => variableOf([side, side], i));
const inputOf = (rank, side = 2) => tf.tensor(valuesOf(side, rank), [1, side]);
/** Passes a rank's input through the matrices in turn. `between` is applied after each. */
const through = (matrices, rank, between = (x) => x) =>
  matrices.reduce((x, matrix, i) => between(x.matMul(matrix).tanh(), i), inputOf(rank, matrices[0].shape[0])).sum();
/** Passes a tensor on, and calls `hook` when the backward pass comes by. */
const tap = (x, hook) => tf.customGrad((y) => ({ value: y.clone(), gradFunc: (dy) => (hook(), dy.clone()) }))(x);

/** A result as numbers, which it disposes. */
function numbersOf(variables, result) {
  const numbers = variables.map(({ name }, i) => [i, [...(result.grads[name]?.dataSync() ?? [])]]);
  const all = { value: [...result.value.dataSync()], ...Object.fromEntries(numbers) };
  tf.dispose(result);
  return all;
}

/** Checks `lossOf(variables, rank)` against the mean of the ranks' losses in one process, before and after learning. */
async function expectMean(size, make, lossOf, options = { bucketBytes: 1 }) {
  const variables = make();
  const mean = () => tf.addN(range(0, size).map((rank) => lossOf(variables, rank))).div(size);
  const expected = numbersOf(variables, tf.variableGrads(mean, variables));
  const ranks = await onRanks(size, async (comm) => {
    const mine = make();
    const step = async () =>
      numbersOf(mine, await distributedGradients(comm, () => lossOf(mine, comm.rank), mine, options));
    const first = await step();
    expect(await step()).toEqual(first);
    return first;
  });
  expectAlike(ranks, expected);
}

/** Adds 'send' to `events` for each bucket that `comm` starts. */
function watchSends(comm, events) {
  for (const name of ['allReduce', 'allReduceBucketed']) {
    const call = comm[name].bind(comm);
    vi.spyOn(comm, name).mockImplementation((...args) => (events.push('send'), call(...args)));
  }
}

class Tap extends tf.layers.Layer {
  static className = 'Tap';
  constructor(hook) {
    super({});
    this.hook = hook;
  }
  call = (inputs) => tap([inputs].flat()[0], this.hook);
}

const GRAPHS = {
  'a chain': (all, rank) => through(all, rank),
  'shared weights': ([a, b, c], rank) => through([a, b, a, c, b], rank).add(a.square().sum()),
  'graphs that run in different orders': (all, rank) => through([...all.slice(rank), ...all.slice(0, rank)], rank),
  'a variable that one rank uses, and one that none does': ([a, b], rank) => through(rank === 1 ? [a, b] : [a], rank),
  'a use that does not lead to the loss': ([a, b, c], rank) => (through([c, b], rank), through([a, b], rank)),
  'a rank whose loss is a constant': (all, rank) => (rank === 0 ? tf.scalar(2) : through(all, rank)),
  'a loss that has a gradient in it': ([a, b, c], rank) =>
    tf
      .grad((x) => x.matMul(a).tanh().matMul(b).sum())(inputOf(rank))
      .matMul(c)
      .square()
      .sum(),
};

onEachBackend(() => {
  afterEach(disposeOwned);

  test.each(Object.keys(GRAPHS))('distributedGradients, with %s', (name) =>
    expectMean(3, () => chainOf(3), GRAPHS[name]),
  );

  test('a bucket of gradients that are no neighbours, and a loss that is itself a variable', async () => {
    await expectMean(
      2,
      () => chainOf(4),
      ([a, b, c, d], rank) => through([a, c, b, d], rank),
      { bucketBytes: 32 },
    );
    await expectMean(
      2,
      () => [variableOf([], 1), variableOf([], 2)],
      (all, rank) => all[rank],
    );
  });

  test('the result has the names, the order and the nulls of variableGrads, and the bits of averageGradients', () =>
    onRanks(3, async (comm) => {
      const [a, b, unused] = chainOf(3);
      const frozen = variableOf([2, 2], 5, false);
      const [loss, list] = [() => through([a, frozen, b], comm.rank), [frozen, b, unused, a]];
      const [local, result] = [tf.variableGrads(loss, list), await distributedGradients(comm, loss, list)];
      const averages = await averageGradients(comm, [local.grads[b.name], local.grads[a.name], null]);
      expect(Object.keys(result.grads)).toEqual(Object.keys(local.grads));
      expect([b, a, frozen].map(({ name }) => result.grads[name]?.arraySync() ?? result.grads[name])).toEqual(
        averages.map((one) => one?.arraySync() ?? null),
      );
      tf.dispose([local, result, averages]);
    }));

  test('without a list it takes every trainable variable, and waitSync works inside a tidy', () =>
    onRanks(1, (comm) => {
      const all = ['z', 'a'].map((name) => own(tf.tidy(() => tf.variable(tf.ones([2, 2]), true, name))));
      const loss = () => through(all, 0);
      let result;
      tf.tidy(() => void (result = distributedGradients(comm, loss).waitSync()));
      expect(Object.keys(result.grads)).toEqual(['z', 'a']);
      expect(numbersOf(all, result)).toEqual(numbersOf(all, tf.variableGrads(loss)));
    }));

  test('buckets start during the backward pass, and from the second step on in whatever order the list has', () =>
    onRanks(2, async (comm) => {
      const [chain, events] = [chainOf(3, 64), []];
      const spare = variableOf([1], 0);
      watchSends(comm, events);
      const loss = () => through(chain, comm.rank, (x, i) => tap(x, () => events.push(i)));
      const eventsOf = async (list) => (
        tf.dispose(await distributedGradients(comm, loss, list, { bucketBytes: 2 ** 14 })),
        events.splice(0).join(' ')
      );
      expect(await eventsOf([...chain, spare])).toBe('2 send 1 send 0 send');
      expect(await eventsOf(chain.toReversed())).toBe('2 1 0 send send send');
      expect(await eventsOf(chain.toReversed())).toBe('2 send 1 send 0 send');
    }));

  test('fit starts its buckets during the backward pass, in the last batch of a group', () =>
    onRanks(2, async (comm) => {
      const events = [];
      const between = range(0, 3).flatMap((i) => [new Tap(() => events.push(i)), dense(64, i)]);
      const model = modelOf(1, { units: 64, between });
      await distribute(comm, model, { accumulate: 2, bucketBytes: 2 ** 14 });
      watchSends(comm, events);
      await model.fit(...examples([0, 1]), { ...IN_ORDER, batchSize: 1 });
      expect(events.join(' ')).toBe('2 1 0 send 2 send 1 send 0 send');
    }));

  test('fit treats a layer that two nested models share as one process does', async () => {
    function make(seed) {
      const [shared, inputs] = [dense(3, seed, { inputShape: [3] }), tf.input({ shape: [3] })];
      const [first, second] = [0, 1].map(() => tf.sequential({ layers: [shared] }));
      const model = tf.model({ inputs, outputs: dense(2, seed + 1).apply(second.apply(first.apply(inputs))) });
      new Set(model.weights).forEach(own);
      model.compile({ optimizer: own(tf.train.sgd(0.1)), loss: 'meanSquaredError' });
      return model;
    }
    const alone = make(1);
    await alone.trainOnBatch(...examples(range(0, 4)));
    const ranks = await onRanks(2, async (comm) => {
      const model = make(1 + comm.rank);
      await distribute(comm, model, { accumulate: 2, bucketBytes: 1 });
      for (const number of [0, 2]) await model.trainOnBatch(...examples([number + comm.rank]));
      return { weights: weightsOf(model) };
    });
    expectAlike(ranks, { weights: weightsOf(alone) });
  });

  test("fit takes the gradients that an optimizer's own computeGradients returns", async () => {
    function make(seed) {
      const model = modelOf(seed, { optimizer: 'sgd' });
      const compute = model.optimizer.computeGradients.bind(model.optimizer);
      model.optimizer.computeGradients = (...args) =>
        tf.tidy(() => {
          const { value, grads } = compute(...args);
          return { value, grads: Object.fromEntries(Object.entries(grads).map(([name, one]) => [name, one.mul(3)])) };
        });
      return model;
    }
    const alone = make(1);
    await alone.trainOnBatch(...examples([0, 1]));
    const ranks = await onRanks(2, async (comm) => {
      const model = make(1 + comm.rank);
      await distribute(comm, model);
      await model.trainOnBatch(...examples([comm.rank]));
      return { weights: weightsOf(model) };
    });
    expectAlike(ranks, { weights: weightsOf(alone) });
  });

  test.each(['forward', 'backward', 'shape'])('a loss that fails on one rank (%s) fails both, and they go on', (when) =>
    onRanks(2, async (comm) => {
      const [chain, error] = [chainOf(3), new RangeError('no such token')];
      const fail = () => {
        throw error;
      };
      const losses = {
        forward: () => through(chain, 1, (x, i) => (i === 1 ? fail() : x)),
        backward: () => through(chain, 1, (x, i) => (i === 1 ? tap(x, fail) : x)),
        shape: () => inputOf(1).matMul(chain[0]),
      };
      const good = () => through(chain, comm.rank);
      const call = (loss) => distributedGradients(comm, loss, chain, { bucketBytes: 1 });
      const thrown = await call(comm.rank === 1 ? losses[when] : good).catch((reason) => reason);
      expect(thrown.message).toContain(when === 'shape' ? 'must return a scalar' : 'no such token');
      if (comm.rank === 0) expect([thrown.code, thrown.ranks]).toEqual(['ERR_REMOTE', [1]]);
      else if (when !== 'shape') expect(thrown).toBe(error);
      const numbers = numbersOf(chain, await call(good));
      expect(await comm.allGatherObject(numbers)).toEqual([numbers, numbers]);
    }),
  );

  test("a step changes no earlier step's result, and leaves nothing of it in a gradient that is now null", () =>
    onRanks(2, async (comm) => {
      const [a, b] = chainOf(2);
      const call = (lossOf) => distributedGradients(comm, lossOf, [a, b]);
      const first = await call(() => a.add(b).mul(8).sum());
      const second = await call(() => (comm.rank === 0 ? a : a.add(b)).sum());
      expect([first, second].map((result) => numbersOf([a, b], result)[1])).toEqual([
        [8, 8, 8, 8],
        [0.5, 0.5, 0.5, 0.5],
      ]);
    }));

  test('a second call may begin before the first has ended, on some ranks only', async () => {
    const ranks = await onRanks(2, async (comm) => {
      const chain = chainOf(3);
      const call = (salt) =>
        distributedGradients(comm, () => through(chain, comm.rank + salt), chain.toReversed(), { bucketBytes: 1 });
      const first = call(0);
      if (comm.rank === 0) await first;
      const results = await Promise.all([first, call(5), call(0)]);
      return results.map((result) => numbersOf(chain, result));
    });
    const chain = chainOf(3);
    const mean = () => through(chain, 5).add(through(chain, 6)).div(2);
    expectAlike(
      ranks.map(([, second]) => second),
      numbersOf(chain, tf.variableGrads(mean, chain)),
    );
    expect(ranks.map(([, , third]) => third)).toEqual(ranks.map(([first]) => first));
  });

  test('ranks whose variables differ are told, and so is a loss that uses none', async () => {
    await onRanks(2, async (comm) => {
      const list = [variableOf(comm.rank === 0 ? [2, 3] : [3, 2], 0)];
      await expect(distributedGradients(comm, () => list[0].sum(), list)).rejects.toEqual(
        failure('ERR_MISMATCH', 'float32[3, 2]'),
      );
    });
    await onRanks(2, (comm) =>
      expect(distributedGradients(comm, () => tf.scalar(1), chainOf(1))).rejects.toEqual(
        failure('ERR_INVALID_ARGUMENT', 'depends on no trainable variable'),
      ),
    );
  });

  test('allReduceTensor keeps the shape and the dtype, and leaves its input alone', () =>
    onRanks(3, async (comm) => {
      const { rank } = comm;
      const input = own(tf.tensor([[rank, -2 * rank, 7]]));
      const counts = tf.tensor([[[2 ** 24 + rank]], [[-rank]]], undefined, 'int32');
      const handles = [
        allReduceTensor(comm, input),
        allReduceTensor(comm, input, { op: 'avg' }),
        allReduceTensor(comm, counts),
        allReduceTensor(comm, own(tf.scalar(rank)), { op: 'max' }),
        allReduceTensor(comm, own(tf.zeros([0, 3]))),
      ];
      counts.dispose();
      const results = (await Promise.all(handles)).map(own);
      expect(results.map((one) => [one.dtype, one.shape, [...one.dataSync()]])).toEqual([
        ['float32', [1, 3], [3, -6, 21]],
        ['float32', [1, 3], [1, -2, 7]],
        ['int32', [2, 1, 1], [3 * 2 ** 24 + 3, -3]],
        ['float32', [], [2]],
        ['float32', [0, 3], []],
      ]);
      expect([input.arraySync(), handles[0].done]).toEqual([[[rank, -2 * rank, 7]], true]);
      await expect(allReduceTensor(comm, own(tf.zeros(rank === 1 ? [3, 2] : [2, 3])))).rejects.toEqual(
        failure('ERR_MISMATCH', 'float32[3, 2]'),
      );
    }));

  test('a bad call throws', () =>
    onRanks(1, (comm) => {
      const refuses = (text, call, ...args) =>
        expect(() => call(...args)).toThrow(failure('ERR_INVALID_ARGUMENT', text));
      const list = chainOf(1);
      const [loss, input] = [() => list[0].sum(), own(tf.ones([2], 'int32'))];
      refuses('`comm` must be', distributedGradients, loss);
      refuses('`loss` must be a function', distributedGradients, comm, input);
      refuses('`variables` must be an Array', distributedGradients, comm, loss, { bucketBytes: 1 });
      refuses('`variables[0]` is a tensor', distributedGradients, comm, loss, [input]);
      refuses('none of the 0 variables', distributedGradients, comm, loss, []);
      refuses('no option `op`', distributedGradients, comm, loss, list, { op: 'sum' });
      refuses('`bucketBytes` must be', distributedGradients, comm, loss, list, { bucketBytes: 0 });
      refuses('`timeoutMs`', distributedGradients, comm, loss, list, { timeoutMs: -1 });
      refuses('`tensor` must be a tensor', allReduceTensor, comm, [1, 2]);
      refuses('but has bool', allReduceTensor, comm, own(tf.ones([2], 'bool')));
      refuses('avg', allReduceTensor, comm, input, { op: 'avg' });
      refuses('`label` must be a string', allReduceTensor, comm, input, { label: 3 });
    }));
});

// This stands in for a GPU. It is the cpu backend under another name, whose reads end late and out of order.
describe('a backend whose reads are asynchronous', () => {
  async function useLateBackend() {
    const backend = tf.findBackendFactory('cpu')();
    let reads = 0;
    backend.read = async (dataId) => {
      for (let turns = 3 - (reads++ % 4); turns >= 0; turns--) await new Promise(setImmediate);
      if (backend.readSync(dataId)[0] === 12345) throw new Error('the device is lost');
      return backend.readSync(dataId);
    };
    tf.registerBackend('late', () => backend);
    if (tf.getKernelsForBackend('late').length === 0) tf.copyRegisteredKernels('cpu', 'late');
    await tf.setBackend('late');
    onTestFinished(() => {
      disposeOwned();
      const left = backend.numDataIds();
      tf.removeBackend('late');
      expect(left).toBe(0);
    });
  }

  test('distributedGradients', async () => {
    await useLateBackend();
    for (const lossOf of Object.values(GRAPHS)) await expectMean(3, () => chainOf(3), lossOf);
  });

  test('fit', async () => {
    await useLateBackend();
    const alone = modelOf(1, { optimizer: 'sgd' });
    await alone.fit(...examples(range(0, 10)), { ...IN_ORDER, batchSize: 4 });
    const ranks = await onRanks(2, async (comm) => {
      const model = modelOf(1 + comm.rank, { optimizer: 'sgd' });
      await distribute(comm, model, { accumulate: 2, bucketBytes: 1 });
      await model.fit(...examples(range(0, 10).filter((i) => i % 2 === comm.rank)), { ...IN_ORDER, batchSize: 1 });
      return { weights: weightsOf(model) };
    });
    expectAlike(ranks, { weights: weightsOf(alone) });
  });

  test('calls keep their order, and do not block', async () => {
    await useLateBackend();
    await onRanks(2, async (comm) => {
      const handles = [];
      // The tidy disposes the tensors before they have been read.
      tf.tidy(() => range(0, 5).forEach((i) => handles.push(allReduceTensor(comm, tf.scalar(10 * i + comm.rank)))));
      expect(handles[0].done).toBe(false);
      expect(() => handles[0].waitSync()).toThrow(failure('ERR_UNSUPPORTED', 'await its handle'));
      expect((await Promise.all(handles)).map((one) => own(one).arraySync())).toEqual([1, 21, 41, 61, 81]);
    });
  });

  test('a gradient that cannot be read fails every rank', async () => {
    await useLateBackend();
    await onRanks(2, async (comm) => {
      const list = chainOf(2);
      const loss = () =>
        list[0]
          .mul(12344 + comm.rank)
          .add(list[1])
          .sum();
      await expect(distributedGradients(comm, loss, list)).rejects.toThrow('the device is lost');
      expect(await comm.allReduce(1)).toBe(2);
    });
  });
});
