import { broadcastVariables, tfjsDevice } from '@tutti/tfjs';
import { expect, test } from 'vitest';
import { failure, onEachBackend, onRanks, tf } from './world.js';

const modelOf = (seed, units = 3) =>
  tf.sequential({
    layers: [
      tf.layers.dense({ inputShape: [4], units, kernelInitializer: tf.initializers.glorotNormal({ seed }) }),
      tf.layers.batchNormalization({ movingMeanInitializer: tf.initializers.constant({ value: seed }) }),
    ],
  });
const weightsOf = (model) => model.getWeights().map((weight) => weight.arraySync());

onEachBackend(() => {
  test('a tensor that was widened by a cast travels as its new dtype', async () => {
    const widened = () => [tf.tensor1d([1, 2, 3, 4], 'int32').toFloat(), tf.tensor1d([1, 0, 1, 1], 'bool').toInt()];
    const ranks = await onRanks(2, async (comm) => {
      const variables = tf.tidy(() => widened().map((one) => tf.variable(comm.rank === 0 ? one : tf.zerosLike(one))));
      await broadcastVariables(comm, variables, { root: 0 });
      const device = tfjsDevice(tf);
      const buffers = variables.map((variable) => device.import(variable));
      const read = await Promise.all(buffers.map(async (buffer) => [...(await device.read(buffer))]));
      for (const one of [...buffers, ...variables]) one.dispose();
      return read;
    });
    expect(ranks).toEqual(
      Array(2).fill([
        [1, 2, 3, 4],
        [1, 0, 1, 1],
      ]),
    );
  });

  test("a model takes the root's weights, trainable or not", async () => {
    const ranks = await onRanks(3, async (comm) => {
      const model = modelOf(1 + comm.rank);
      const before = weightsOf(model);
      await broadcastVariables(comm, model.weights, { root: 1 });
      const after = weightsOf(model);
      model.dispose();
      return { before, after };
    });
    expect(ranks[0].before).not.toEqual(ranks[1].before);
    expect(ranks.map(({ after }) => after)).toEqual(new Array(3).fill(ranks[1].before));
  });

  test('variables of each dtype change, and the tensors that they were made of do not', () =>
    onRanks(3, async (comm) => {
      const valuesOf = (rank) => ({ a: [rank === 2, true, false], b: [[rank, 2 ** 31 - 1]], c: rank + 0.5, d: [] });
      const dtypes = { a: 'bool', b: 'int32', c: 'float32', d: 'float32' };
      const each = (make, from) =>
        Object.fromEntries(Object.entries(from).map(([name, one]) => [name, make(one, name)]));
      const tensorsOf = (rank) => each((values, name) => tf.tensor(values, undefined, dtypes[name]), valuesOf(rank));
      const read = (tensors) => each((tensor) => tensor.arraySync(), tensors);
      const [own, roots] = [tensorsOf(comm.rank), tensorsOf(2)];
      const [before, variables] = [read(own), each((tensor) => tf.variable(tensor), own)];
      await broadcastVariables(comm, variables, { root: 2 });
      expect([read(variables), read(own)]).toEqual([read(roots), before]);
      tf.dispose([own, roots, variables]);
    }));

  test('models of other shapes are a mismatch, and stay as they were', () =>
    onRanks(2, async (comm) => {
      const model = modelOf(1 + comm.rank, 3 + comm.rank);
      const before = weightsOf(model);
      await expect(broadcastVariables(comm, model.weights, { root: 0 })).rejects.toEqual(
        failure('ERR_MISMATCH', 'float32[4, 4]'),
      );
      expect(weightsOf(model)).toEqual(before);
      model.dispose();
    }));

  test('a variable may be disposed while the call is pending', () =>
    onRanks(2, async (comm) => {
      const variables = tf.tidy(() => [0, 1].map((i) => tf.variable(tf.scalar(comm.rank + i))));
      const handle = broadcastVariables(comm, variables, { root: 1 });
      variables[0].dispose();
      await handle;
      expect(variables[1].arraySync()).toBe(2);
      variables[1].dispose();
    }));

  test('a bad call throws, and leaves the communicator working', () =>
    onRanks(1, async (comm) => {
      const [tensor, model] = [tf.ones([2]), modelOf(1)];
      const { weights } = model;
      const refuses = (text, ...args) =>
        expect(() => broadcastVariables(comm, ...args)).toThrow(failure('ERR_INVALID_ARGUMENT', text));
      refuses('the options must be an object', weights);
      refuses('`root` must be an integer from 0 to 0, but is 1', weights, { root: 1 });
      refuses('`variables` must be an Array', model, { root: 0 });
      refuses('`variables[0]` is a tensor, which cannot change', [tensor], { root: 0 });
      refuses('`variables[0]` must be a tensor', [null], { root: 0 });
      model.dispose();
      refuses('`variables[0]` is disposed', weights, { root: 0 });
      expect(await comm.allReduce(1)).toBe(1);
      tensor.dispose();
    }));
});
