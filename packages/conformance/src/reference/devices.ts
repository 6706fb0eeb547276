/** Two devices for the tests: a small tensor library on plain arrays, and a `Device` written from the interface alone. */
import type { ArrayOf, Device, DeviceBuffer, DType, TensorAdapter, TypedArray } from '@tutti/core';
import { reduce } from './arithmetic.js';
import type { Elements } from './values.js';

export const CLASSES: { readonly [D in DType]?: new (length: number) => TypedArray } = {
  f32: Float32Array,
  f64: Float64Array,
  i32: Int32Array,
  u8: Uint8Array,
  i64: BigInt64Array,
};

export const zeros = (dtype: DType, length: number): TypedArray => new CLASSES[dtype]!(length);

export function copy(from: Elements, to: Elements, offset = 0): void {
  for (let i = 0; i < from.length; i++) to[offset + i] = from[i];
}

interface ToyTensor {
  readonly dtype: DType;
  readonly values: TypedArray;
  readonly shape: readonly number[];
}

interface ToyLibrary {
  readonly adapter: TensorAdapter<ToyTensor>;
  readonly make: (dtype: DType, values: TypedArray, shape?: number[]) => ToyTensor;
  readonly live: ReadonlySet<unknown>;
  readonly counts: { combined: number; downloads: number };
}

/** Counts its live tensors and its reductions, and throws on any use of a disposed tensor. It has no `prod`. */
export function toyLibrary(): ToyLibrary {
  const live = new Set<unknown>();
  const make: ToyLibrary['make'] = (dtype, values, shape = [values.length]) => {
    const tensor = { dtype, values, shape };
    live.add(tensor);
    return tensor;
  };
  const valuesOf = (tensor: ToyTensor): TypedArray => {
    if (!live.has(tensor)) throw new Error('the tensor is disposed');
    return tensor.values;
  };
  const counts = { combined: 0, downloads: 0 };
  const adapter: TensorAdapter<ToyTensor> = {
    name: 'toy',
    supports: (dtype, op) => dtype in CLASSES && op !== 'prod',
    inspect: (value) => (live.has(value) ? (value as ToyTensor) : undefined),
    upload: (array, dtype) => make(dtype, array),
    download: (tensor) =>
      new Promise((resolve) => {
        counts.downloads++;
        resolve(valuesOf(tensor));
      }),
    zeros: (dtype, length) => make(dtype, zeros(dtype, length)),
    clone: (tensor) => make(tensor.dtype, valuesOf(tensor)),
    slice: (tensor, begin, length) => make(tensor.dtype, valuesOf(tensor).subarray(begin, begin + length)),
    concat(tensors) {
      const length = tensors.reduce((sum, { values }) => sum + values.length, 0);
      const all = zeros(tensors[0].dtype, length);
      let at = 0;
      for (const tensor of tensors) {
        copy(valuesOf(tensor), all, at);
        at += tensor.values.length;
      }
      return make(tensors[0].dtype, all);
    },
    combine(op, left, right) {
      const values = valuesOf(left).slice();
      const other = valuesOf(right);
      const result: Elements = values;
      counts.combined++;
      for (let i = 0; i < result.length; i++) result[i] = reduce(left.dtype, op, [result[i], other[i]]);
      return make(left.dtype, values);
    },
    dispose: (tensor) => {
      valuesOf(tensor);
      live.delete(tensor);
    },
  };
  return { adapter, make, live, counts };
}

interface PlainDevice extends Device {
  /** How many allocations have not been disposed. */
  live: number;
  /** The most bytes that one call has touched. */
  longest: number;
}

/**
 * A `Device` that only sums. It does its work a moment after each call, unless `before(method)` throws or delays it.
 */
export function plainDevice(before: (method: 'write' | 'read' | 'reduce') => unknown = () => {}): PlainDevice {
  const arrays = new WeakMap<DeviceBuffer, { array: TypedArray; whole: DeviceBuffer | undefined }>();
  const wrap = <D extends DType>(dtype: D, array: TypedArray, whole?: DeviceBuffer): DeviceBuffer<D> => {
    const { length, byteLength, byteOffset, buffer: storage } = array;
    const buffer: DeviceBuffer<D> = {
      ...{ device, dtype, length, byteLength, byteOffset, storage },
      subarray: (begin, end) => wrap(dtype, arrayOf(buffer).subarray(begin, end), whole ?? buffer),
      dispose() {
        if (arrays.delete(buffer) && whole === undefined) device.live--;
      },
    };
    arrays.set(buffer, { array, whole });
    return buffer;
  };
  const arrayOf = (buffer: DeviceBuffer, offset = 0, length = buffer.length - offset): TypedArray => {
    const { array, whole } = arrays.get(buffer) ?? {};
    if (array === undefined || (whole !== undefined && !arrays.has(whole))) throw new Error('no such buffer');
    if (offset < 0 || length < 0 || offset + length > array.length) throw new Error('out of bounds');
    device.longest = Math.max(device.longest, length * array.BYTES_PER_ELEMENT);
    return array.subarray(offset, offset + length);
  };
  const device: PlainDevice = {
    name: 'plain',
    live: 0,
    longest: 0,
    supports: (dtype, op = 'sum') => dtype in CLASSES && op === 'sum',
    alloc: (dtype, length) => {
      device.live++;
      return wrap(dtype, zeros(dtype, length));
    },
    upload<D extends DType>(array: TypedArray) {
      device.live++;
      const dtype = (Object.keys(CLASSES) as D[]).find((one) => array instanceof CLASSES[one]!)!;
      return Promise.resolve(wrap(dtype, array.slice()));
    },
    async write(buffer, array: TypedArray, offset) {
      await before('write');
      if (!(array instanceof CLASSES[buffer.dtype]!)) throw new Error('another dtype');
      copy(array, arrayOf(buffer, offset, array.length));
    },
    async read<D extends DType>(buffer: DeviceBuffer<D>, offset?: number, length?: number) {
      await before('read');
      return arrayOf(buffer, offset, length).slice() as ArrayOf[D];
    },
    async reduce(op, source, destination, { offset, length = source.length } = {}) {
      await before('reduce');
      if (op !== 'sum' || source.dtype !== destination.dtype) throw new Error('it sums within one dtype');
      const [from, to]: Elements[] = [arrayOf(source, 0, length).slice(), arrayOf(destination, offset, length)];
      // Two bigints add as two numbers do.
      for (let i = 0; i < length; i++) to[i] = (to[i] as number) + (from[i] as number);
    },
    synchronize: () => Promise.resolve(),
  };
  return device;
}
