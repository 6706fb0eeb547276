import { powerSgd, randomK, topK } from '@tutti/compression';
import { largest, once } from '@tutti/conformance/internal';
import { averageGradients } from '@tutti/tfjs';
import { expect, test } from 'vitest';
import { failure, onEachBackend, onRanks, tf, valuesOf } from './world.js';

const SHAPES = { weights: [30, 20], bias: [20], scale: [], empty: [0, 3] };
const NAMES = Object.keys(SHAPES);
const plainOf = (name, rank) => [...valuesOf(tf.util.sizeFromShape(SHAPES[name]), rank, NAMES.indexOf(name))];
const gradientsOf = (rank, names = NAMES) =>
  Object.fromEntries(names.map((name) => [name, tf.tensor(plainOf(name, rank), SHAPES[name])]));
const averageOf = (inputs, loses = (values) => values) => once(inputs, loses, inputs.length, Math.fround);
const fromEach = (name) => [0, 1, 2].map((rank) => plainOf(name, rank));
const flat = (tensor) => [...tensor.dataSync()];

onEachBackend(() => {
  test.each([undefined, 64])('a map is matched by name and keeps its order, with buckets of %s bytes', (bucketBytes) =>
    onRanks(3, async (comm) => {
      const names = comm.rank === 1 ? NAMES.toReversed() : NAMES;
      const gradients = { ...gradientsOf(comm.rank, names), frozen: null };
      const averages = await averageGradients(comm, gradients, { bucketBytes });
      expect([Object.keys(averages), averages.frozen]).toEqual([[...names, 'frozen'], null]);
      for (const name of names) {
        expect([averages[name].shape, flat(averages[name])]).toEqual([SHAPES[name], averageOf(fromEach(name)).result]);
        expect(flat(gradients[name])).toEqual(plainOf(name, comm.rank));
      }
      tf.dispose([gradients, averages]);
    }),
  );

  test('a list is read within the call, which takes its place in the order there', () =>
    onRanks(3, async (comm) => {
      let handle;
      tf.tidy(() => void (handle = averageGradients(comm, [tf.tensor1d([comm.rank, 3])])));
      if (comm.rank === 0) await handle;
      expect(await comm.allReduce(1)).toBe(3);
      expect((await handle).map(flat)).toEqual([[1, 3]]);
      tf.dispose(await handle);
      expect(await averageGradients(comm, [])).toEqual([]);
    }));

  test('averages made within a tidy outlive it', () =>
    onRanks(1, async (comm) => {
      let handle;
      tf.tidy(() => void (handle = averageGradients(comm, [tf.scalar(2)])).waitSync());
      expect((await handle).map(flat)).toEqual([[2]]);
      tf.dispose(await handle);
    }));

  test("training on shares of a batch follows TensorFlow.js's own on the whole", async () => {
    async function train(comm) {
      const optimizer = tf.train.sgd(0.01);
      const weights = tf.tidy(() => tf.variable(tf.tensor(valuesOf(8, 0), [4, 2])));
      const rows = 12 / (comm?.size ?? 1);
      for (let step = 0; step < 10; step++) {
        const loss = () => {
          const share = (values) => tf.tensor(values, [12, values.length / 12]).slice((comm?.rank ?? 0) * rows, rows);
          return tf.losses.meanSquaredError(
            share(valuesOf(24, 1, step)),
            share(valuesOf(48, 2, step))
              .div(8)
              .matMul(weights),
          );
        };
        if (comm === undefined) optimizer.minimize(loss, false, [weights]);
        else {
          const { value, grads } = tf.variableGrads(loss, [weights]);
          const [average] = await averageGradients(comm, Object.values(grads));
          optimizer.applyGradients({ [weights.name]: average });
          tf.dispose([value, grads, average]);
        }
      }
      const trained = flat(weights);
      weights.dispose();
      optimizer.dispose();
      return trained;
    }
    const [alone, together] = [await train(), await onRanks(3, train)];
    expect(alone).not.toEqual([...valuesOf(8, 0)]);
    expect(together).toEqual(new Array(3).fill(together[0]));
    expect(together[0]).toEqual(alone.map((value) => expect.closeTo(value, 4)));
  });

  test.each(['kept', 'own', 'none'])('one compressor serves the gradients end to end, with a residual: %s', (kind) =>
    onRanks(3, async (comm) => {
      const residual = { kept: undefined, own: new Float32Array(621), none: null }[kind];
      const [compressor, gradients, sorted] = [topK({ ratio: 0.1 }), gradientsOf(comm.rank), NAMES.toSorted()];
      const inputs = [0, 1, 2].map((rank) => sorted.flatMap((name) => plainOf(name, rank)));
      let expected;
      for (let step = 0; step < 3; step++) {
        const owed = kind === 'none' ? undefined : expected?.residuals;
        const fed = inputs.map((values, rank) => values.map((value, i) => Math.fround(value + (owed?.[rank][i] ?? 0))));
        expected = averageOf(fed, (values) => largest(values, 0.1));
        const averages = await averageGradients(comm, gradients, { compressor, residual });
        expect(sorted.flatMap((name) => flat(averages[name]))).toEqual(expected.result);
        tf.dispose(averages);
      }
      if (kind === 'own') expect([...residual]).toEqual(expected.residuals[comm.rank]);
      tf.dispose(gradients);
    }),
  );

  test('with a compressor for each, a gradient without one is sent whole', () =>
    onRanks(3, async (comm) => {
      const gradients = gradientsOf(comm.rank);
      const averages = await averageGradients(comm, gradients, { compressor: { weights: topK({ ratio: 0.1 }) } });
      expect(flat(averages.weights)).toEqual(averageOf(fromEach('weights'), (values) => largest(values, 0.1)).result);
      for (const name of ['bias', 'scale']) expect(flat(averages[name])).toEqual(averageOf(fromEach(name)).result);
      tf.dispose([gradients, averages]);
    }));

  test('a failure at the last gradient leaves every residual and state, and no tensor', () =>
    onRanks(3, async (comm) => {
      const [gradients, residual] = [gradientsOf(comm.rank), new Float32Array(621).fill(0.5)];
      const compressor = { bias: randomK({ ratio: 0.2 }), weights: powerSgd({ rank: 1, shape: [30, 20] }) };
      const before = Object.values(compressor).map((one) => one.save());
      if (comm.rank === 2) compressor.weights = { ...compressor.weights, exchange: () => comm.abort('unplugged') };
      await expect(averageGradients(comm, gradients, { compressor, residual })).rejects.toEqual(
        failure('ERR_ABORTED', 'unplugged'),
      );
      expect(Object.values(compressor).map((one) => one.save())).toEqual(before);
      expect(residual).toEqual(new Float32Array(621).fill(0.5));
      tf.dispose(gradients);
    }));

  test.each([
    [() => ({ a: tf.ones([3, 2]) }), 'a: float32[3, 2]'],
    [() => ({ b: tf.ones([2, 3]) }), 'b: float32[2, 3]'],
    [() => ({ b: null }), 'b: none'],
    [() => ({}), 'only 0 gradients'],
  ])('ranks that differ in a shape or a name get a mismatch %#', (odd, text) =>
    onRanks(2, async (comm) => {
      const gradients = comm.rank === 1 ? odd() : { a: tf.ones([2, 3]) };
      await expect(averageGradients(comm, gradients)).rejects.toEqual(failure('ERR_MISMATCH', text));
      tf.dispose(gradients);
    }),
  );

  test.each(['whole', 'one compressor', 'one for each', 'own residual'])(
    'a gradient that is null on some ranks counts as zeros there, and one that is null on all stays null: %s',
    (way) =>
      onRanks(3, async (comm) => {
        const [some, few] = [() => topK({ ratio: 0.1 }), () => powerSgd({ rank: 1, shape: SHAPES.weights })];
        const optionsOf = {
          whole: () => ({}),
          'one compressor': () => ({ compressor: some() }),
          'one for each': () => ({ compressor: { weights: few(), bias: some(), frozen: some() } }),
          'own residual': () => ({ compressor: some(), residual: new Float32Array(621) }),
        }[way];
        const [ofNulls, ofZeros] = [optionsOf(), optionsOf()];
        for (let step = 0; step < 3; step++) {
          const whole = gradientsOf(comm.rank);
          const lacking = [['weights', 'empty'], ['bias', 'scale'], NAMES][(comm.rank + step) % 3];
          const zeros = Object.fromEntries(lacking.map((name) => [name, tf.zeros(SHAPES[name])]));
          const nulls = Object.fromEntries(lacking.map((name, i) => [name, i === 0 ? null : undefined]));
          const found = await averageGradients(comm, { ...whole, ...nulls, frozen: null }, ofNulls);
          const expected = await averageGradients(comm, { ...whole, ...zeros, frozen: null }, ofZeros);
          const plain = (averages) => NAMES.map((name) => [averages[name].shape, flat(averages[name])]);
          expect([plain(found), found.frozen]).toEqual([plain(expected), null]);
          tf.dispose([whole, zeros, found, expected]);
        }
      }),
  );

  test('a list with nulls on some ranks is averaged over all of them, and its shapes are still compared', () =>
    onRanks(3, async (comm) => {
      const given = tf.fill([2], 3 * comm.rank);
      const list = [comm.rank === 1 ? given : null, { name: 'b', tensor: comm.rank === 1 ? null : given }];
      const [a, b] = await averageGradients(comm, list);
      expect([flat(a), b.name, flat(b.tensor)]).toEqual([[1, 1], 'b', [2, 2]]);
      const odd = comm.rank === 2 ? tf.ones([1, 2]) : [null, given][comm.rank];
      await expect(averageGradients(comm, [odd])).rejects.toEqual(failure('ERR_MISMATCH', '0: float32[1, 2]'));
      tf.dispose([given, a, b, odd]);
    }));

  test("one gradient's residual is never added to another that has taken its place", () =>
    onRanks(1, async (comm) => {
      const [given, compressor] = [tf.tensor1d([1, 2]), topK({ ratio: 0.5 })];
      tf.dispose(await averageGradients(comm, [given, null], { compressor }));
      await expect(averageGradients(comm, [null, given], { compressor })).rejects.toThrow('[0] are null on every rank');
      given.dispose();
    }));

  test('a bad call throws, and leaves the communicator working', () =>
    onRanks(1, async (comm) => {
      const [a, integers, gone, compressor] = [tf.ones([4]), tf.ones([4], 'int32'), tf.ones([1]), topK({ ratio: 0.5 })];
      gone.dispose();
      tf.dispose(await averageGradients(comm, [a], { compressor }));
      const refuses = (text, gradients, options) =>
        expect(() => averageGradients(comm, gradients, options)).toThrow(failure('ERR_INVALID_ARGUMENT', text));
      refuses('`gradients` must be an Array, or a plain object', a);
      refuses('`gradients[1]` must have the dtype float32, but has int32', [a, integers]);
      refuses("`gradients['gone']` is disposed", { gone });
      refuses("`gradients['grads']` must be a tensor", { value: a, grads: { a } });
      refuses('there is no option `op`', [a], { op: 'sum' });
      refuses('`bucketBytes` must be an integer', [a], { bucketBytes: 0 });
      refuses('`compressor` must be a Compressor', [a], { compressor: topK });
      refuses("`compressor['b']` has no gradient. They are a", { a }, { compressor: { b: compressor } });
      refuses('`compressor[1]` is listed twice', [a, a], { compressor: [compressor, compressor] });
      refuses('has served 4 elements, and is now given 8', [a, a], { compressor });
      refuses('takes 6 elements', [a], { compressor: powerSgd({ rank: 1, shape: [2, 3] }) });
      refuses('`residual` must be a Float32Array of 4', [a], { compressor, residual: new Float32Array(3) });
      refuses('`residual` needs a `compressor`', [a], { residual: new Float32Array(4) });
      expect(await comm.allReduce(1)).toBe(1);
      tf.dispose([a, integers]);
    }));
});
