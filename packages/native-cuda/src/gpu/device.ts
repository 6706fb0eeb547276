/** `comm.device`. Core checks the arguments, and this does the work. */
import { inspect } from 'node:util';
import { BaseDevice, TuttiError } from '@tutti/core';
import type { DeviceBuffer, DeviceDriver, DeviceOp, DType, Extent, Pending, TypedArray } from '@tutti/core';
import type { CudaDevice } from '../cuda-device.js';
import * as cu from '../generated/cuda/index.js';
import { addressOf, Allocation } from './allocation.js';
import type { Gpu } from './gpu.js';
import { BYTES_OF, tableBytes } from './kernels.js';
import { whenNcclIdle } from './idle.js';
import type { PinnedArrays } from './pinned-arrays.js';

class Driver implements DeviceDriver<Allocation> {
  closed = false;
  private readonly table: number;

  constructor(
    readonly gpu: Gpu,
    readonly pinned: PinnedArrays,
  ) {
    gpu.start();
    this.table = gpu.pool.take(tableBytes(2)).address;
  }

  /** Returns the GPU, unless the device has been closed. */
  open(): Gpu {
    if (!this.closed) return this.gpu;
    throw new TuttiError('ERR_CLOSED', 'the GPU and its buffers were released when the last communicator closed.');
  }

  supports(): boolean {
    return true;
  }

  addressOf({ address }: Allocation): number {
    return address;
  }

  alloc(dtype: DType, length: number): Allocation {
    const { cuda, queue, pool } = this.open();
    const bytes = length * BYTES_OF[dtype];
    if (bytes === 0) return new Allocation(0, undefined, () => {});
    const block = pool.take(bytes);
    queue.post(() => void cuda.cuMemsetD8Async(block.address, 0, bytes, queue.stream.handle));
    return new Allocation(block.address, block, () => pool.give(block));
  }

  free(allocation: Allocation): void {
    if (!this.closed) allocation.release();
  }

  write(to: Extent<Allocation>, array: TypedArray): Pending {
    const { cuda, queue } = this.open();
    const [address, bytes] = [addressOf(to), array.byteLength];
    if (bytes === 0 || !this.pinned.covers(array)) return queue.write(address, array);
    return queue.run(() => void cuda.cuMemcpyHtoDAsync(address, array, bytes, queue.stream.handle));
  }

  read(from: Extent<Allocation>, into: TypedArray): Pending {
    const { cuda, queue } = this.open();
    const [address, bytes] = [addressOf(from), into.byteLength];
    if (bytes === 0 || !this.pinned.covers(into)) return queue.read(address, into);
    return queue.run(() => void cuda.cuMemcpyDtoHAsync(into, address, bytes, queue.stream.handle));
  }

  reduce(op: DeviceOp, source: Extent<Allocation>, destination: Extent<Allocation>): Pending {
    const { cuda, queue, pool, kernels } = this.open();
    const { dtype, length } = source;
    const [from, to, bytes] = [addressOf(source), addressOf(destination), length * BYTES_OF[dtype]];
    // Threads run in any order, so a source that overlaps its destination at a shift is copied first.
    const copy = from !== to && Math.abs(from - to) < bytes ? pool.take(bytes) : undefined;
    const done = queue.run(() => {
      if (copy !== undefined) cuda.cuMemcpyDtoDAsync(copy.address, from, bytes, queue.stream.handle);
      kernels.fold(queue.stream, this.table, {
        dtype,
        op,
        length,
        sources: [to, copy?.address ?? from],
        targets: [to],
      });
    });
    if (copy !== undefined) pool.give(copy);
    return done;
  }

  synchronize(): Pending {
    return this.open().queue.run();
  }
}

function refuse(problem: string, cause?: unknown): TuttiError {
  return new TuttiError('ERR_INVALID_ARGUMENT', `device.wrap: ${problem}.`, { cause });
}

function checkPointer(gpu: Gpu, address: number, bytes: number): void {
  const ask = (attribute: cu.CUpointer_attribute): number => {
    const answer = new BigUint64Array(2);
    try {
      gpu.within(() => gpu.cuda.cuPointerGetAttribute(answer, attribute, address));
    } catch (cause) {
      throw refuse('`address` is not one that the driver knows', cause);
    }
    return Number(answer[0]);
  };
  if (ask(cu.CU_POINTER_ATTRIBUTE_MEMORY_TYPE) !== cu.CU_MEMORYTYPE_DEVICE) throw refuse('`address` is in host memory');
  const ordinal = ask(cu.CU_POINTER_ATTRIBUTE_DEVICE_ORDINAL);
  if (ordinal !== gpu.facts.ordinal) throw refuse(`\`address\` is on GPU ${ordinal}, not on GPU ${gpu.facts.ordinal}`);
  const left = ask(cu.CU_POINTER_ATTRIBUTE_RANGE_START_ADDR) + ask(cu.CU_POINTER_ATTRIBUTE_RANGE_SIZE) - address;
  if (bytes > left)
    throw refuse(`\`length\` takes ${bytes} bytes, but the allocation has only ${left} from \`address\``);
  // Parts of that range may be reserved but not mapped, so this walks over it one mapping at a time.
  for (let end = address; end < address + bytes;) {
    try {
      const { pbase, psize } = gpu.within(() => gpu.cuda.cuMemGetAddressRange(end));
      end = Number(pbase + psize);
    } catch (cause) {
      throw refuse(`\`length\` takes ${bytes} bytes, but only ${end - address} from \`address\` are mapped`, cause);
    }
  }
}

export class GpuDevice extends BaseDevice<Allocation> implements CudaDevice {
  readonly ordinal: number;
  readonly #driver: Driver;

  constructor(gpu: Gpu, pinned: PinnedArrays) {
    const driver = new Driver(gpu, pinned);
    super(`cuda:${gpu.facts.ordinal}`, driver);
    this.ordinal = gpu.facts.ordinal;
    this.#driver = driver;
  }

  get stream(): bigint {
    return this.#driver.open().queue.stream.handle.address;
  }

  wrap<D extends DType>(given: bigint | number, dtype: D, length: number, options?: object): DeviceBuffer<D> {
    const gpu = this.#driver.open();
    const address = typeof given === 'bigint' ? Number(given) : given;
    const { release, ...unknown } = (options ?? {}) as { release?: () => void };
    if (!Object.hasOwn(BYTES_OF, dtype)) throw refuse(`\`dtype\` must be a dtype, but is ${inspect(dtype)}`);
    if (!Number.isSafeInteger(length) || length < 0)
      throw refuse(`\`length\` must be an integer of at least 0, but is ${inspect(length)}`);
    if (!Number.isSafeInteger(address) || address < 0 || address % BYTES_OF[dtype] !== 0)
      throw refuse(`\`address\` must be a device pointer that is aligned for ${dtype}, but is ${inspect(given)}`);
    if (Object.keys(unknown).length > 0 || (release !== undefined && typeof release !== 'function'))
      throw refuse(`the only option is the function \`release\`, but they are ${inspect(options)}`);
    if (length > 0) checkPointer(gpu, address, length * BYTES_OF[dtype]);
    // `release` runs in a microtask, because `own` would swallow what it throws.
    const end = gpu.own(() => release && queueMicrotask(release));
    const free = (): void => gpu.queue.run().finally(() => whenNcclIdle(end));
    return this.adopt(new Allocation(address, undefined, free), dtype, length);
  }

  addressOf(buffer: DeviceBuffer): bigint {
    this.#driver.open();
    return BigInt(addressOf(this.extentOf('device.addressOf', 'buffer', buffer)));
  }

  /** Refuses new work, and resolves once the pending work is done. */
  static close(device: GpuDevice): Promise<void> {
    const driver = device.#driver;
    driver.closed = true;
    driver.pinned.close();
    return new Promise((resolve) => driver.gpu.queue.run().finally(() => resolve()));
  }
}
