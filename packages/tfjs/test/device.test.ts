import { allReduceCompressed, topK } from '@tutti/compression';
import { reduce } from '@tutti/conformance/internal';
import { checkDevice } from '@tutti/core/device-contract';
import { tfjsDevice } from '@tutti/tfjs';
import { expect, onTestFinished, test, vi } from 'vitest';
import { failure, onEachBackend, onRanks, tf, valuesOf } from './world.js';

const refusal = (text) => failure('ERR_INVALID_ARGUMENT', text);
const AWKWARD = {
  f32: Float32Array.of(NaN, 0, -0, 1, -1, Infinity, -Infinity, 1e-42, 3e38, 0.1, 1 / 3),
  i32: Int32Array.of(0, -1, 2 ** 31 - 1, -(2 ** 31), 2 ** 24 + 1, 2 ** 24, 123_456_789, -987_654_321),
};

onEachBackend((backend) => {
  test('it keeps the contract of a Device', async () => {
    expect(await checkDevice(tfjsDevice(tf))).toEqual(
      expect.arrayContaining(["f32: reduce has 'prod'", "i32: reduce has 'max'"]),
    );
  });

  test.each([
    ...['sum', 'prod', 'min', 'max', 'avg'].map((op) => ['f32', op]),
    ...['sum', 'prod', 'min', 'max', 'xor'].map((op) => ['i32', op]),
  ])('%s %s of every pair of awkward values follows the rules', (dtype, op) =>
    onRanks(2, async (comm) => {
      const values = AWKWARD[dtype];
      const pairs = [...values].flatMap((a) => [...values].map((b) => [a, b]));
      const device = tfjsDevice(tf);
      const buffer = await device.upload(values.constructor.from(pairs, (pair) => pair[comm.rank]));
      await comm.allReduce(buffer, { op });
      expect([...(await device.read(buffer))]).toEqual(pairs.map((pair) => reduce(dtype, op, pair)));
      buffer.dispose();
    }),
  );

  test("a sum runs in TensorFlow.js's own kernel, and changes no tensor that the user holds", async () => {
    const device = tfjsDevice(tf);
    const { kernelNames } = await tf.profile(() =>
      onRanks(3, async (comm) => {
        const input = tf.tensor1d(Float32Array.from({ length: 70_001 }, (_, i) => i + comm.rank));
        const buffer = device.import(input);
        await comm.allReduce(buffer);
        const first = device.export(buffer);
        await comm.allReduce(buffer.subarray(1, 3));
        const second = device.export(buffer);
        buffer.dispose();
        expect(input.dataSync().every((value, i) => value === i + comm.rank)).toBe(true);
        expect(first.dataSync().every((value, i) => value === 3 * i + 3)).toBe(true);
        expect([...second.dataSync().subarray(0, 4)]).toEqual([3, 18, 27, 12]);
        tf.dispose([input, first, second]);
      }),
    );
    expect(kernelNames).toContain('Add');
  });

  test('import and export download nothing, and a buffer outlives its tensor, its scope and an assignment', async () => {
    const device = tfjsDevice(tf);
    const variable = tf.tidy(() => tf.variable(tf.tensor1d([1, 2, 3], 'int32')));
    const reads = ['read', 'readSync'].map((method) => vi.spyOn(tf.backend(), method));
    onTestFinished(() => vi.restoreAllMocks());
    let buffers;
    tf.tidy(() => void (buffers = [device.import(variable), device.import(tf.scalar(5))]));
    const exported = buffers.map((buffer) => device.export(buffer));
    expect(reads.flatMap((spy) => spy.mock.calls)).toEqual([]);
    tf.tidy(() => variable.assign(tf.zerosLike(variable)));
    variable.dispose();
    expect(await Promise.all(buffers.map((buffer) => device.read(buffer)))).toEqual([
      Int32Array.of(1, 2, 3),
      Float32Array.of(5),
    ]);
    expect(exported.map((tensor) => tensor.arraySync())).toEqual([[1, 2, 3], [5]]);
    for (const held of [...buffers, ...exported]) held.dispose();
  });

  test('neither an uploaded array nor a read one is the memory of a buffer', async () => {
    const [device, array] = [tfjsDevice(tf), Float32Array.of(1, 2)];
    const buffer = await device.upload(array);
    array.fill(9);
    (await device.read(buffer)).fill(8);
    expect(await device.read(buffer)).toEqual(Float32Array.of(1, 2));
    buffer.dispose();
  });

  test('import says what it cannot take', async () => {
    const device = tfjsDevice(tf);
    await tf.setBackend(backend === 'cpu' ? 'wasm' : 'cpu');
    const foreign = tf.ones([2]);
    await tf.setBackend(backend);
    expect(() => device.import(foreign)).toThrow(refusal(`must be a live tensor of tfjs-${backend}`));
    foreign.dispose();
    tf.tidy(() => {
      const disposed = tf.ones([2]);
      disposed.dispose();
      for (const value of [disposed, new Float32Array(2), null])
        expect(() => device.import(value)).toThrow(refusal('live tensor'));
      expect(() => device.import(tf.ones([2, 3]))).toThrow(refusal('the shape [2, 3]'));
      expect(() => device.import(tf.tensor1d([true]))).toThrow(refusal('the dtype bool'));
      expect(() => device.import(tf.tensor1d(['a']))).toThrow(refusal('the dtype string'));
    });
    for (const notTf of [undefined, {}]) expect(() => tfjsDevice(notTf)).toThrow(refusal('`tf` must be the module'));
  });

  test('its buffers can be compressed', () =>
    onRanks(3, async (comm) => {
      const [device, array] = [tfjsDevice(tf), valuesOf(500, comm.rank)];
      const buffer = await device.upload(array);
      const [one, other] = [0, 1].map(() => ({ compressor: topK({ ratio: 0.1 }), residual: new Float32Array(500) }));
      await Promise.all([allReduceCompressed(comm, buffer, one), allReduceCompressed(comm, array, other)]);
      expect([await device.read(buffer), one.residual]).toEqual([array, other.residual]);
      buffer.dispose();
    }));
});
