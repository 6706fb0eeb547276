// What is checked in the page. Each check gets a new device and its GPUDevice, and throws if it fails.
import {
  DTYPES,
  equal,
  exerciseAllOn,
  exerciseOn,
  ok,
  opsOf,
  rejects,
  SCENARIOS,
  throws,
} from '@tutti/conformance/internal';
import { initAll } from '@tutti/core';
import { checkDevice } from '@tutti/core/device-contract';
import { webgpuDevice } from '@tutti/web';
import { bytesIn, createBuffer, queueShader, requestGpu, watchBuffers } from './gpu.js';

const MIB = 2 ** 20;
const INVALID = 'ERR_INVALID_ARGUMENT';

async function onRanks(size, run) {
  const comms = await initAll(size, { timeoutMs: 100_000 });
  return Promise.all(comms.map((comm) => run(comm).finally(() => comm.close())));
}

/** The suite's scenarios that take any device. */
const ON_ANY_DEVICE = [
  'a custom op, buckets, unknown lengths and a scalar work on a device',
  'messages go from and to a device, in order among others',
  'the bytes of a device are busy while an operation has them',
  'beside a device that has no reductions, other ranks may pass arrays',
];

/** Ways in which a GPUBuffer of `size` bytes can be of no use, and what the error says of each. */
const SPOILED = [
  [/'bad'.*destroyed/, (gpu, size) => withEffect(named(gpu, size), (buffer) => buffer.destroy())],
  [/'bad' while it is mapped/, (gpu, size) => named(gpu, size, { mappedAtCreation: true })],
  [/'bad'.*cannot be used with \[Device/, async (gpu, size) => named(await requestGpu(), size)],
];
const named = (gpu, size, more) => createBuffer(gpu, size, undefined, { label: 'bad', ...more });
const withEffect = (value, effect) => (effect(value), value);

/** Rank 0 makes `call` on a bad buffer, and rank 1 on an array. Both must fail with the reason. */
const failsBoth = (buffer, call, code, reason) =>
  onRanks(2, async (comm) => {
    const error = await rejects(call(comm, comm.rank === 0 ? buffer : new Float32Array(buffer.length)), code, reason);
    equal(error.ranks, [0]);
  });
const reduceIt = (comm, data) => comm.allReduce(data);
/** The sender may finish before its receiver fails, so a barrier follows. */
const receiveIt = (comm, data) => comm.broadcast(data, { root: 1 }).then(() => comm.barrier());
const sendIt = (comm, data) => (comm.rank === 0 ? comm.send(data, { to: 1 }) : comm.recv(data, { from: 0 }));

export const CHECKS = {
  async 'it keeps the contract of a device, for every dtype'(device) {
    const passed = await checkDevice(device);
    equal([...new Set(passed.map((name) => name.split(':')[0]))].sort(), [...DTYPES].sort());
  },

  async "it passes the suite's scenarios for devices"(device) {
    for (const name of ON_ANY_DEVICE) await onRanks(3, (comm) => SCENARIOS[name](comm, device));
  },

  async 'every collective works in place, with uneven counts, and over several segments'(device) {
    await onRanks(3, async (comm) => {
      await exerciseAllOn(comm, device, { count: 11, dtype: 'u8', place: 'in' });
      await exerciseAllOn(comm, device, { count: 5, dtype: 'bf16', uneven: true, place: 'fresh' });
      await exerciseAllOn(comm, device, { count: 270_001, dtype: 'i16', place: 'in' });
    });
  },

  async "every dtype and op gives the CPU's bits"(device) {
    await onRanks(3, async (comm) => {
      for (const dtype of DTYPES)
        for (const op of opsOf(dtype))
          await exerciseOn(comm, device, { collective: 'allReduce', count: 33, dtype, op });
      const subnormals = await device.upload(Float32Array.of(2 ** -149, -0, comm.rank === 1 ? NaN : 1));
      equal(await device.read(await comm.allReduce(subnormals)), [3 * 2 ** -149, -0, NaN]);
    });
  },

  async 'any run of bytes is read and written, and its neighbours do not change'(device, gpu) {
    const raw = createBuffer(gpu, 12);
    const before = Uint8Array.from({ length: 12 }, (_, i) => i + 1);
    const buffer = device.wrap(raw, 'u8');
    for (let begin = 0; begin <= 12; begin++) {
      for (let end = begin; end <= 12; end++) {
        const values = before.slice(begin, end).map((value) => value + 100);
        const after = withEffect(before.slice(), (array) => array.set(values, begin));
        gpu.queue.writeBuffer(raw, 0, before);
        // Nothing is awaited in between, so this also shows that the calls keep their order.
        const calls = [device.read(buffer, begin, end - begin), device.write(buffer, values, begin), bytesIn(gpu, raw)];
        equal(await Promise.all(calls), [before.slice(begin, end), undefined, after]);
      }
    }
  },

  async 'writes to the bytes of one word do not undo each other'(device, gpu) {
    const raw = createBuffer(gpu, 8);
    const buffer = device.wrap(raw, 'u8');
    const writes = [0, 1, 2, 5].map((i) => device.write(buffer, Uint8Array.of(i + 1), i));
    queueShader(gpu, { buffer: raw }, 'x[i] |= 9u << 24');
    await Promise.all(writes);
    equal(await bytesIn(gpu, raw), [1, 2, 3, 9, 0, 6, 0, 9]);
  },

  async 'a collective sees the shaders before it, and those after it see its result'(device, gpu) {
    await onRanks(2, async (comm) => {
      const buffer = device.alloc('u32', 100_000);
      queueShader(gpu, device.unwrap(buffer), `x[i] = i + ${comm.rank}u`);
      await comm.allReduce(buffer);
      queueShader(gpu, device.unwrap(buffer), 'x[i] *= 3u');
      const { buffer: bytes } = await bytesIn(gpu, device.unwrap(buffer).buffer);
      ok(
        new Uint32Array(bytes).every((value, i) => value === 6 * i + 3),
        'every element is right',
      );
    });
  },

  async 'a long read at an odd offset is whole, and a resizable array can be written'(device) {
    const array = new Uint8Array(new ArrayBuffer(9 * MIB + 2, { maxByteLength: 10 * MIB }));
    for (let i = 0; i < array.length; i++) array[i] = i % 251;
    const read = await device.read(await device.upload(array), 1);
    ok(read.length === 9 * MIB + 1 && read.every((value, i) => value === (i + 1) % 251), 'every byte is right');
  },

  async 'staging buffers are reused, and their memory is bounded'(device, gpu) {
    const buffer = device.alloc('f32', 12 * MIB);
    const counts = watchBuffers(gpu);
    for (let i = 0; i < 20; i++) await device.read(buffer, i, 1000);
    equal(counts.made, 1);
    await onRanks(2, (comm) => comm.allReduce(comm.rank === 0 ? buffer : new Float32Array(buffer.length)));
    ok(counts.mostBytes < 5 * MIB && counts.made <= 5, `a collective stages little, not ${JSON.stringify(counts)}`);
    await device.read(buffer);
    ok(counts.bytes <= 32 * MIB, 'at most 32 MiB are kept');
  },

  async 'dispose destroys only what the device made, and two wrappings of a buffer overlap'(device, gpu) {
    const raw = createBuffer(gpu, 16);
    const counts = watchBuffers(gpu);
    device.alloc('f32', 4).dispose();
    device.wrap(raw, 'f32').dispose();
    equal(counts, { made: 1, bytes: 0, mostBytes: 16 });
    equal(await device.read(device.wrap(raw, 'f32')), [0, 0, 0, 0]);
    const { offset, size } = device.unwrap(device.wrap(raw, 'u16', 7).subarray(2));
    equal([offset, size], [4, 10]);
    await onRanks(1, async (comm) => {
      const handle = comm.allReduce(device.wrap(raw, 'f32', 2));
      const again = webgpuDevice(gpu).wrap(raw, 'u8');
      throws(() => device.read(again, 7, 1), 'ERR_BUFFER_BUSY');
      await Promise.all([handle, device.read(again, 8), device.read(device.wrap(createBuffer(gpu, 16), 'u8'))]);
    });
  },

  async 'bad arguments are refused at the call'(device, gpu) {
    const raw = createBuffer(gpu, 14);
    const adapter = await navigator.gpu.requestAdapter();
    for (const value of [navigator.gpu, adapter, undefined]) throws(() => webgpuDevice(value), INVALID, 'a GPUDevice');
    throws(() => device.wrap(new Float32Array(4), 'f32'), INVALID, 'must be a GPUBuffer');
    throws(() => device.wrap(raw, 'float32'), INVALID, 'float32');
    throws(() => device.wrap(raw, 'f32', -1), INVALID, '`length`');
    throws(() => device.wrap(raw, 'f32', 4), INVALID, '4 f32 need 16 bytes, but the GPUBuffer has 14');
    throws(() => device.wrap(raw, 'u16'), INVALID, '7 u16 need 16 bytes, as WebGPU copies whole words');
    throws(() => device.wrap(createBuffer(gpu, 4, ['STORAGE']), 'f32'), INVALID, 'COPY_SRC and COPY_DST');
    throws(() => device.alloc('u8', gpu.limits.maxBufferSize + 1), 'ERR_OUT_OF_MEMORY', 'maxBufferSize');
    const buffer = device.wrap(raw, 'f32');
    throws(() => device.reduce('sum', buffer, buffer), 'ERR_UNSUPPORTED', "'webgpu' has no 'sum'");
    await onRanks(1, async (comm) => {
      const calls = [() => comm.allReduce(raw), () => comm.send(raw, { to: 0 }), () => comm.allReduceBucketed([raw])];
      for (const call of [...calls, () => comm.allReduce(buffer, { out: raw })])
        throws(call, INVALID, 'a GPUBuffer', 'webgpuDevice(gpu).wrap(');
      equal(await comm.allReduce(1), 1);
    });
  },

  async 'a buffer needs only the usage for what is done with it'(device, gpu) {
    const only = (usage) => device.wrap(createBuffer(gpu, 8, [usage]), 'f32');
    await rejects(device.read(only('COPY_DST')), INVALID, 'without the usage COPY_SRC');
    await rejects(device.write(only('COPY_SRC'), Float32Array.of(1)), INVALID, 'without the usage COPY_DST');
    await onRanks(2, (comm) => comm.broadcast(only(comm.rank === 0 ? 'COPY_SRC' : 'COPY_DST'), { root: 0 }));
    await failsBoth(only('COPY_DST'), reduceIt, 'ERR_ABORTED', 'without the usage COPY_SRC');
    await failsBoth(only('COPY_SRC'), receiveIt, 'ERR_ABORTED', 'without the usage COPY_DST');
  },

  async "a destroyed, a mapped and another device's buffer are errors on every rank"(device, gpu) {
    for (const [reason, spoil] of SPOILED) {
      // This leaves other bytes in a staging buffer, which a failed read must not return.
      await device.read(await device.upload(Float32Array.of(7, 7)));
      const buffer = device.wrap(await spoil(gpu, 8), 'f32');
      const into = Float32Array.of(1, 2);
      await rejects(device.readInto(buffer, into), INVALID, reason);
      equal(into, [1, 2]);
      await rejects(device.write(buffer, into), INVALID, reason);
      await rejects(device.write(device.wrap(await spoil(gpu, 8), 'u8'), Uint8Array.of(1), 1), INVALID, reason);
      for (const size of [8, 2 * MIB])
        for (const call of [reduceIt, receiveIt, sendIt])
          await failsBoth(device.wrap(await spoil(gpu, size), 'f32'), call, 'ERR_ABORTED', reason);
    }
    equal(await device.read(await device.upload(Float32Array.of(3))), [3]);
  },

  async 'a lost device fails what is pending and all that follows, on every rank'(device, gpu) {
    const buffer = device.alloc('f32', MIB);
    const isLost = (promise) => rejects(promise, 'ERR_NATIVE', 'the WebGPU device has been lost');
    const pending = device.read(buffer);
    gpu.destroy();
    // These are made before the page has heard of the loss.
    await Promise.all([pending, device.write(buffer, Float32Array.of(1)), device.synchronize()].map(isLost));
    await gpu.lost;
    throws(() => device.alloc('f32', 1), 'ERR_NATIVE', 'lost', 'destroyed');
    for (const call of [reduceIt, receiveIt, sendIt]) await failsBoth(buffer, call, 'ERR_NATIVE', 'has been lost');
  },

  async 'a device that is lost in the middle of a collective fails every rank'(device, gpu) {
    const buffer = device.alloc('f32', 4 * MIB);
    const submit = gpu.queue.submit.bind(gpu.queue);
    let submitted = 0;
    gpu.queue.submit = (commands) => {
      submit(commands);
      if (++submitted === 3) gpu.destroy();
    };
    await failsBoth(buffer, reduceIt, 'ERR_NATIVE', 'has been lost');
  },

  async 'a cancelled collective leaves the device working'(device) {
    const buffer = device.alloc('f32', 4 * MIB);
    await onRanks(2, async (comm) => {
      const controller = new AbortController();
      const data = comm.rank === 0 ? buffer : new Float32Array(buffer.length);
      const handle = comm.allReduce(data, { signal: controller.signal });
      if (comm.rank === 0) controller.abort();
      await rejects(handle, 'ERR_ABORTED', 'by its signal');
    });
    equal(await device.read(buffer, 0, 2), [0, 0]);
  },
};
