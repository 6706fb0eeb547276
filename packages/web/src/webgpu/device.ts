/** `webgpuDevice`: a `GPUDevice` as one of Tutti's devices. */
import { BaseDevice, type Device, type DeviceBuffer, type DType } from '@tutti/core';
import { checkCount, checkDType, invalid, show } from '@tutti/core/internal';
import { WebGpuDriver, wordsAround, type Memory } from './driver.js';

/** A `GPUBuffer`. Only a part of it is declared, so that a program without WebGPU's types compiles. */
export interface GpuBufferLike {
  /** Its size in bytes. */
  readonly size: number;
  /** Its `GPUBufferUsage` flags. */
  readonly usage: number;
}

/** A `GPUDevice`, likewise. */
export interface GpuDeviceLike<Buffer extends GpuBufferLike> {
  /** The device's queue. */
  readonly queue: object;
  /** Makes a `GPUBuffer`. */
  createBuffer(descriptor: never): Buffer;
}

/** A device whose buffers are in WebGPU's memory. It holds every dtype, and leaves reductions to the host. */
export interface WebGpuDevice<Buffer extends GpuBufferLike = GpuBufferLike> extends Device {
  /**
   * Gives a view of the first `length` elements of a `GPUBuffer`, or of all that it holds. The `GPUBuffer` needs the
   * usage `COPY_SRC` to be read, and `COPY_DST` to be written. Disposing the view does not destroy it.
   */
  wrap<D extends DType>(buffer: Buffer, dtype: D, length?: number): DeviceBuffer<D>;
  /** Gives the `GPUBuffer` that a buffer lies in, and its place there in bytes, as a bind group takes them. */
  unwrap(buffer: DeviceBuffer): { buffer: Buffer; offset: number; size: number };
  /** Fills `array` from `buffer`, starting at `offset` there, and resolves to `array`. */
  readInto: NonNullable<Device['readInto']>;
}

/** Node has no classes for WebGPU, even where a package provides it, so an object is known by one of its methods. */
const has = (value: unknown, method: string): boolean =>
  typeof (value as Record<string, unknown> | null | undefined)?.[method] === 'function';

class DeviceOnWebGpu extends BaseDevice<Memory> {
  readonly #driver: WebGpuDriver;

  constructor(driver: WebGpuDriver) {
    super('webgpu', driver);
    this.#driver = driver;
  }

  wrap<D extends DType>(buffer: GPUBuffer, dtype: D, length?: number): DeviceBuffer<D> {
    const where = 'device.wrap';
    if (!has(buffer, 'mapAsync')) throw invalid(`${where}: \`buffer\` must be a GPUBuffer, but is ${show(buffer)}.`);
    const { bytes } = checkDType(where, dtype);
    const count = length === undefined ? Math.floor(buffer.size / bytes) : checkCount(where, 'length', length);
    const [, needed] = wordsAround(0, count * bytes);
    if (needed > buffer.size) {
      const why = needed > count * bytes ? ', as WebGPU copies whole words' : '';
      throw invalid(`${where}: ${count} ${dtype} need ${needed} bytes${why}, but the GPUBuffer has ${buffer.size}.`);
    }
    return this.adopt(this.#driver.borrow(where, buffer), dtype, count);
  }

  unwrap(buffer: DeviceBuffer): { buffer: GPUBuffer; offset: number; size: number } {
    const { memory } = this.extentOf('device.unwrap', 'buffer', buffer);
    return { buffer: memory.buffer, offset: buffer.byteOffset!, size: buffer.byteLength };
  }
}

/** A `GPUDevice` has one device, which can then tell when two buffers overlap. */
const devices = new WeakMap<object, DeviceOnWebGpu>();

/** The device for the buffers of a `GPUDevice`. Its copies go on that device's queue, behind the work that is there. */
export function webgpuDevice<Buffer extends GpuBufferLike>(gpu: GpuDeviceLike<Buffer>): WebGpuDevice<Buffer> {
  if (!has(gpu, 'createCommandEncoder'))
    throw invalid(
      `webgpuDevice: \`gpu\` must be a GPUDevice, from await adapter.requestDevice(), but is ${show(gpu)}.`,
    );
  if (!devices.has(gpu)) devices.set(gpu, new DeviceOnWebGpu(new WebGpuDriver(gpu as unknown as GPUDevice)));
  return devices.get(gpu) as unknown as WebGpuDevice<Buffer>;
}
