/** A tensor library as a `Device`. Its tensors never change: a write replaces a piece of the buffer with a new one. */
import type { Extent } from '../backend/device-link.js';
import { bytesOf } from '../data/arrays.js';
import { copyArray } from '../data/bytes.js';
import type { Device, DeviceBuffer, DeviceOp } from '../data/device.js';
import { DTYPES, TYPES, type DType, type TypedArray } from '../data/dtypes.js';
import { invalid } from '../errors.js';
import { show } from '../wording.js';
import { BaseDevice, type DeviceDriver } from './base-device.js';
import { PieceTable } from './piece-table.js';

/**
 * What `tensorDevice` needs of a tensor library. Every tensor that a method returns is new, has one dimension, and is
 * disposed on its own. No method changes or disposes the tensors that it is given.
 */
export interface TensorAdapter<Tensor> {
  /** The library's name, which becomes the device's. */
  readonly name: string;
  /** Whether tensors can hold `dtype` and, with `op`, whether `combine` has it. The host runs the ops that it lacks. */
  supports(dtype: DType, op?: DeviceOp): boolean;
  /**
   * Describes a live tensor of this library, and returns undefined for any other value. `dtype` is Tutti's name for the
   * type, or the library's own if Tutti has none.
   */
  inspect(value: unknown): { readonly dtype: string; readonly shape: readonly number[] } | undefined;
  /** Makes a tensor of the values in `array`. It may keep the array, which nothing else uses. */
  upload(array: TypedArray, dtype: DType): Tensor;
  /** Returns a tensor's values. Tutti only reads the result, so it may be the tensor's own memory. */
  download(tensor: Tensor): TypedArray | Promise<TypedArray>;
  /** Set it if `download` always gives a new array. A long call then works in that array, and need not make another. */
  readonly downloadCopies?: boolean;
  /** Makes a tensor of zeros. */
  zeros(dtype: DType, length: number): Tensor;
  /**
   * Makes a tensor of the same values, which later changes to `tensor` do not affect. `tensor` may also be a scalar.
   */
  clone(tensor: Tensor): Tensor;
  /** Makes a tensor of `length` elements of `tensor`, starting at `begin`. */
  slice(tensor: Tensor, begin: number, length: number): Tensor;
  /** Makes a tensor of several, joined end to end. */
  concat(tensors: Tensor[]): Tensor;
  /** Combines two tensors of equal length by `op`, element by element. */
  combine(op: DeviceOp, left: Tensor, right: Tensor): Tensor;
  /** Frees a tensor. */
  dispose(tensor: Tensor): void;
  /** Called for each tensor that outlives the call that made it. Define it if the library disposes tensors by scope. */
  keep?(tensor: Tensor): void;
  /** Resolves once the library has finished its work, where that can lag behind the calls. */
  synchronize?(): Promise<void> | void;
}

/** A `Device` whose buffers are made of a library's tensors. */
export interface TensorDevice<Tensor> extends Device {
  /**
   * Makes a buffer with the values of a tensor of at most one dimension. The caller still owns the tensor, which never
   * changes.
   */
  import(tensor: Tensor): DeviceBuffer;
  /**
   * Makes a tensor with the buffer's present values. The caller must dispose it. Later writes to the buffer do not
   * change it.
   */
  export(buffer: DeviceBuffer): Tensor;
}

const isWideFloat = (array: TypedArray): boolean => /^Float(32|64)/.test(array[Symbol.toStringTag] ?? '');

/** Checks that the adapter's `download` gave `length` elements that fit the class of `like`. */
function checkDownload(
  { name }: { name: string },
  values: TypedArray,
  like: TypedArray,
  length = like.length,
): TypedArray {
  const byteLength = length * like.BYTES_PER_ELEMENT;
  if (!ArrayBuffer.isView(values) || values.byteLength !== byteLength)
    throw new Error(`${name}: \`download\` gave ${show(values)} that is not ${byteLength} bytes long.`);
  // Equal lengths would hide that the bits are of integers where floats are wanted, or the reverse.
  const isBytes = (values.BYTES_PER_ELEMENT ?? 1) === 1;
  if (!isBytes && isWideFloat(values) !== isWideFloat(like))
    throw new Error(`${name}: \`download\` gave ${show(values)}, where ${show(like)} is needed.`);
  return values;
}

/** A download that is under way. Its bytes are valid until `release`. */
export interface Download {
  readonly bytes: Promise<Uint8Array>;
  release(): void;
}

/** Moves a whole stretch of a buffer without the copies that `read` and `write` make. */
export interface WholeTensors {
  /** Whether the bytes of a download may be changed and kept. */
  readonly copies: boolean;
  download(from: Extent): Download;
  /** Replaces an extent by `array`, which the caller must not use again. */
  upload(to: Extent, array: TypedArray): void;
}

function wholeTensorsOf<Tensor>(adapter: TensorAdapter<Tensor>): WholeTensors {
  async function bytesIn(tensor: Tensor, { dtype, length }: Extent): Promise<Uint8Array> {
    const bytes = bytesOf(checkDownload(adapter, await adapter.download(tensor), new TYPES[dtype].Array(0), length));
    // A view of the library's heap would be emptied if that grew.
    return bytes.length === bytes.buffer.byteLength ? bytes : bytes.slice();
  }
  return {
    copies: adapter.downloadCopies === true,
    download(from) {
      const tensor = (from.memory as PieceTable<Tensor>).get(from.offset, from.length);
      return { bytes: bytesIn(tensor, from), release: () => adapter.dispose(tensor) };
    },
    upload: ({ memory, dtype, offset, length }, array) =>
      (memory as PieceTable<Tensor>).set(offset, length, adapter.upload(array, dtype)),
  };
}

const wholeTensors = new WeakMap<Device, WholeTensors>();

/** Undefined unless `tensorDevice` made the device. */
export const tensorsOf = (device: Device | undefined): WholeTensors | undefined => device && wholeTensors.get(device);

function driverOf<Tensor>(adapter: TensorAdapter<Tensor>): DeviceDriver<PieceTable<Tensor>> {
  function using<T>({ memory, offset, length }: Extent<PieceTable<Tensor>>, use: (tensor: Tensor) => T): T {
    const tensor = memory.get(offset, length);
    try {
      return use(tensor);
    } finally {
      adapter.dispose(tensor);
    }
  }

  async function download(tensor: Tensor, into: TypedArray): Promise<void> {
    try {
      copyArray(into, checkDownload(adapter, await adapter.download(tensor), into));
    } finally {
      adapter.dispose(tensor);
    }
  }

  return {
    supports: (dtype, op) => adapter.supports(dtype, op),
    alloc: (dtype, length) => new PieceTable(adapter, dtype, length),
    free: (memory) => memory.clear(),
    write({ memory, dtype, offset, length }, array) {
      if (length > 0) memory.set(offset, length, adapter.upload(array.slice(), dtype));
    },
    read: ({ memory, offset, length }, into) => (length > 0 ? download(memory.get(offset, length), into) : undefined),
    reduce(op, source, destination) {
      const { memory, offset, length } = destination;
      if (length === 0) return;
      const combined = using(destination, (left) => using(source, (right) => adapter.combine(op, left, right)));
      memory.set(offset, length, combined);
    },
    synchronize: () => adapter.synchronize?.(),
  };
}

class AdaptedDevice<Tensor> extends BaseDevice<PieceTable<Tensor>> implements TensorDevice<Tensor> {
  readonly #adapter: TensorAdapter<Tensor>;

  constructor(adapter: TensorAdapter<Tensor>) {
    super(adapter.name, driverOf(adapter));
    this.#adapter = adapter;
    wholeTensors.set(this, wholeTensorsOf(adapter));
  }

  import(tensor: Tensor): DeviceBuffer {
    const where = 'device.import';
    const found = this.#adapter.inspect(tensor);
    if (found === undefined)
      throw invalid(`${where}: \`tensor\` must be a live tensor of ${this.name}, but is ${show(tensor)}.`);
    const dtype = DTYPES.find((name) => name === found.dtype && this.supports(name));
    if (dtype === undefined) {
      const usable = DTYPES.filter((name) => this.supports(name)).join(', ');
      throw invalid(`${where}: \`tensor\` has the dtype ${found.dtype}, but ${this.name} can share only ${usable}.`);
    }
    if (found.shape.length > 1) {
      const shape = found.shape.join(', ');
      throw invalid(`${where}: \`tensor\` must have one dimension, but has the shape [${shape}]. Flatten it.`);
    }
    const length = found.shape[0] ?? 1;
    const memory = new PieceTable(this.#adapter, dtype, length);
    if (length > 0) memory.set(0, length, this.#adapter.clone(tensor));
    return this.adopt(memory, dtype, length);
  }

  export(buffer: DeviceBuffer): Tensor {
    const { memory, offset, length } = this.range('device.export', 'buffer', buffer, false);
    return memory.get(offset, length);
  }
}

const METHODS = 'supports inspect upload download zeros clone slice concat combine dispose'.split(' ');

/** Makes a `Device` of a tensor library, so that collectives take its tensors and it runs their reductions. */
export function tensorDevice<Tensor>(adapter: TensorAdapter<Tensor>): TensorDevice<Tensor> {
  const given = adapter as unknown as Record<string, unknown> | undefined;
  const missing = METHODS.filter((name) => typeof given?.[name] !== 'function');
  if (typeof given?.name !== 'string') missing.unshift('name');
  if (missing.length > 0) throw invalid(`tensorDevice: \`adapter\` lacks ${missing.join(', ')}.`);
  return new AdaptedDevice(adapter);
}
