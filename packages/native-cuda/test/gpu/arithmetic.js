// The cases in which NCCL's arithmetic is not Tutti's.
import { equal, exerciseOn, NARROW } from '@tutti/conformance/internal';
import { decode, encode } from '@tutti/core';

const CLASSES = { f32: Float32Array, f64: Float64Array };

/** The result of an allReduce, where `valuesOf(rank)` is each rank's input. As text, so that NaN and -0 count. */
async function reduced(comm, dtype, valuesOf, options) {
  const values = valuesOf(comm.rank);
  const buffer = await comm.device.upload(CLASSES[dtype]?.from(values) ?? encode(dtype, values));
  const result = await comm.device.read(await comm.allReduce(buffer, options));
  buffer.dispose();
  return Array.from(dtype in CLASSES ? result : decode(dtype, result), (x) => (Object.is(x, -0) ? '-0' : String(x)));
}

export default {
  async 'GPU: a communicator of one scales all of its data, to the last element'(comm) {
    const alone = await comm.split({ color: comm.rank });
    const { device } = alone;
    const data = await device.upload(new Float32Array(131_073).fill(1));
    const out = device.alloc('f32', data.length);
    equal(await device.read(await alone.allReduce(data, { op: 'avg', out }), 131_071), [1, 1]);
    equal(await device.read(await alone.allReduce(data, { op: alone.preMulSum(2, 'f32') }), 131_071), [2, 2]);
    equal(alone.explain('allReduce', { dtype: 'f32', count: 1, device }).algorithm, 'same-gpu');
    for (const buffer of [data, out]) buffer.dispose();
    await alone.close();
  },

  async 'GPU: by default, NaN wins a min or max, and -0 is below +0'(comm) {
    const last = comm.size - 1;
    const values = (rank) => [rank === 0 ? NaN : 1, rank === last ? NaN : 1, rank === last ? -0 : 0];
    for (const dtype of ['f32', 'f64', ...NARROW]) {
      equal(await reduced(comm, dtype, values, { op: 'min' }), ['NaN', 'NaN', '-0']);
      equal(await reduced(comm, dtype, values, { op: 'max' }), ['NaN', 'NaN', last === 0 ? '-0' : '0']);
    }
  },

  async 'GPU: by default, 8-bit floats keep infinities, and saturate only at the end'(comm) {
    const infinite = (rank) => [rank === 0 ? Infinity : 1];
    for (const op of ['sum', 'max']) equal(await reduced(comm, 'f8e5m2', infinite, { op }), ['Infinity']);
    if (comm.size < 3) return;
    const large = (rank) => [[448, 448, -448][rank] ?? 0, [-448, 448, 448][rank] ?? 0, 448];
    equal(await reduced(comm, 'f8e4m3', large, { op: 'sum' }), ['448', '448', '448']);
  },

  async 'GPU: by default, 16-bit floats accumulate in f32, and have the bits of the CPU'(comm) {
    for (const dtype of ['f16', 'bf16']) {
      for (const op of ['sum', 'prod', 'avg']) {
        for (const collective of ['allReduce', 'reduce', 'reduceScatter'])
          await exerciseOn(comm, comm.device, { collective, dtype, op, count: 23, flavour: 'wild' });
      }
      await exerciseOn(comm, comm.device, { collective: 'scan', dtype, count: 23, flavour: 'wild' });
    }
    if (comm.size < 3) return;
    const large = (rank) => [[60_000, 60_000, -60_000][rank] ?? 0, [-60_000, 60_000, 60_000][rank] ?? 0];
    equal(await reduced(comm, 'f16', large, { op: 'sum' }), ['60000', '60000']);
    const bucket = await Promise.all([0, 1].map(() => comm.device.upload(encode('f16', large(comm.rank)))));
    await comm.allReduceBucketed(bucket);
    equal(decode('f16', await comm.device.read(bucket[1])), [60_000, 60_000]);
  },

  async 'GPU: an average is the sum divided'(comm) {
    const least = { f16: 2 ** -24, f32: 2 ** -149, f64: Number.MIN_VALUE };
    for (const [dtype, value] of Object.entries(least))
      equal(await reduced(comm, dtype, () => [value], { op: 'avg' }), [String(value)]);
    if (comm.size > 1) equal(await reduced(comm, 'f32', () => [3e38], { op: 'avg' }), ['Infinity']);
    for (const collective of ['reduce', 'reduceScatter'])
      await exerciseOn(comm, comm.device, { collective, op: 'avg', count: 21, flavour: 'exact' });
  },

  async "GPU: a 16-bit preMulSum keeps its scalar in f32's range"(comm) {
    const op = comm.preMulSum(2 ** 20, 'f16');
    equal(await reduced(comm, 'f16', () => [2 ** -20], { op }), [String(comm.size)]);
  },

  async 'GPU: a reduce by chain ends at every root'(comm) {
    for (let root = 0; root < comm.size; root++) {
      // A group deadlocks on the connections that it has yet to make.
      const fresh = await comm.dup();
      await exerciseOn(fresh, comm.device, { collective: 'reduce', algorithm: 'chain', dtype: 'i32', count: 9, root });
      await fresh.close();
    }
  },

  async 'GPU: ranks may have their buffers at different alignments'(comm) {
    for (const dtype of ['u8', 'f16', 'f32', 'i64']) {
      for (const collective of ['allReduce', 'scan']) {
        const spec = { collective, dtype, count: 150, offset: comm.rank + 1, place: 'in', reproducible: true };
        await exerciseOn(comm, comm.device, spec);
      }
    }
  },

  async 'GPU: operands are folded right at every shift against each other'(comm) {
    if (comm.rank !== 0) return;
    const { device } = comm;
    const [left, right] = [3, 7].map((step) => Uint8Array.from({ length: 128 }, (_, i) => step * i + 1));
    const source = await device.upload(right);
    for (let shift = 0; shift < 16; shift++) {
      for (const length of [15, 33, 100]) {
        const target = await device.upload(left);
        await device.reduce('sum', source.subarray(shift, shift + length), target, { offset: 5 });
        const wanted = left.map((x, i) => (i >= 5 && i < 5 + length ? x + right[shift + i - 5] : x));
        equal(await device.read(target), wanted);
        target.dispose();
      }
    }
    equal(await device.read(source), right);
  },
};
