// Two devices for the tests: a small tensor library on plain arrays, and a `Device` written from the interface alone.
import { reduce } from './arithmetic.js';

const CLASSES = { f32: Float32Array, f64: Float64Array, i32: Int32Array, u8: Uint8Array, i64: BigInt64Array };

/** Counts its live tensors and its reductions, and throws on any use of a disposed tensor. It has no `prod`. */
export function toyLibrary() {
  const live = new Set();
  const make = (dtype, values, shape = [values.length]) => {
    const tensor = { dtype, values, shape };
    live.add(tensor);
    return tensor;
  };
  const valuesOf = (tensor) => {
    if (!live.has(tensor)) throw new Error('the tensor is disposed');
    return tensor.values;
  };
  const counts = { combined: 0, downloads: 0 };
  const adapter = {
    name: 'toy',
    supports: (dtype, op) => dtype in CLASSES && op !== 'prod',
    inspect: (value) => (live.has(value) ? value : undefined),
    upload: (array, dtype) => make(dtype, array),
    download: async (tensor) => (counts.downloads++, valuesOf(tensor)),
    zeros: (dtype, length) => make(dtype, new CLASSES[dtype](length)),
    clone: (tensor) => make(tensor.dtype, valuesOf(tensor)),
    slice: (tensor, begin, length) => make(tensor.dtype, valuesOf(tensor).subarray(begin, begin + length)),
    concat(tensors) {
      const all = new CLASSES[tensors[0].dtype](tensors.reduce((sum, { values }) => sum + values.length, 0));
      tensors.reduce((at, tensor) => (all.set(valuesOf(tensor), at), at + tensor.values.length), 0);
      return make(tensors[0].dtype, all);
    },
    combine(op, left, right) {
      const other = valuesOf(right);
      counts.combined++;
      return make(
        left.dtype,
        valuesOf(left).map((value, i) => reduce(left.dtype, op, [value, other[i]])),
      );
    },
    dispose: (tensor) => void (valuesOf(tensor), live.delete(tensor)),
  };
  return { adapter, make, live, counts };
}

/** Its work is done a moment after each call, unless `before(method)` throws or holds it up. It only sums. */
export function plainDevice(before = () => {}) {
  const arrays = new WeakMap();
  const wrap = (dtype, array, whole) => {
    const { length, byteLength, byteOffset, buffer: storage } = array;
    const buffer = {
      ...{ device, dtype, length, byteLength, byteOffset, storage },
      subarray: (begin, end) => wrap(dtype, arrayOf(buffer).subarray(begin, end), whole ?? buffer),
      dispose: () => void (arrays.delete(buffer) && whole === undefined && device.live--),
    };
    arrays.set(buffer, { array, whole });
    return buffer;
  };
  const arrayOf = (buffer, offset = 0, length = buffer.length - offset) => {
    const { array, whole } = arrays.get(buffer) ?? {};
    if (array === undefined || (whole !== undefined && !arrays.has(whole))) throw new Error('no such buffer');
    if (offset < 0 || length < 0 || offset + length > array.length) throw new Error('out of bounds');
    device.longest = Math.max(device.longest, length * array.BYTES_PER_ELEMENT);
    return array.subarray(offset, offset + length);
  };
  const device = {
    name: 'plain',
    live: 0,
    longest: 0,
    supports: (dtype, op = 'sum') => dtype in CLASSES && op === 'sum',
    alloc: (dtype, length) => (device.live++, wrap(dtype, new CLASSES[dtype](length))),
    async upload(array) {
      device.live++;
      return wrap(
        Object.keys(CLASSES).find((dtype) => array instanceof CLASSES[dtype]),
        array.slice(),
      );
    },
    async write(buffer, array, offset) {
      await before('write');
      if (!(array instanceof CLASSES[buffer.dtype])) throw new Error('another dtype');
      arrayOf(buffer, offset, array.length).set(array);
    },
    read: async (buffer, offset, length) => (await before('read'), arrayOf(buffer, offset, length).slice()),
    async reduce(op, source, destination, { offset, length = source.length } = {}) {
      await before('reduce');
      if (op !== 'sum' || source.dtype !== destination.dtype) throw new Error('it sums within one dtype');
      const [from, to] = [arrayOf(source, 0, length).slice(), arrayOf(destination, offset, length)];
      for (let i = 0; i < length; i++) to[i] += from[i];
    },
    synchronize: async () => {},
  };
  return device;
}
