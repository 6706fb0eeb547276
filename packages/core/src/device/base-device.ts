/** What devices have in common: views, disposal, the checks of arguments, and the rules for busy bytes. */
import type { Extent, Pending } from '../backend/device-link.js';
import { checkChoice, checkCount, checkInteger, checkOptions } from '../checks.js';
import { newArray, typeOfArray, viewAs } from '../data/arrays.js';
import { checkFree, checkFreeHere } from '../data/claims.js';
import type { BuiltInOp } from '../data/data-types.js';
import { DEVICE_OPS, type Device, type DeviceBuffer, type DeviceOp } from '../data/device.js';
import { checkDType, DTYPES, TYPES, type ArrayOf, type DType, type TypedArray } from '../data/dtypes.js';
import { Region, type Elements } from '../data/region.js';
import type { Steps } from '../data/work.js';
import { invalid, TuttiError } from '../errors.js';
import { checkOp, OP_KINDS } from '../data/ops/reduction.js';
import { show } from '../wording.js';

/**
 * The low-level operations from which `BaseDevice` makes a `Device`. `Memory` is the driver's own handle of an
 * allocation. Arguments have already been checked. A method returns nothing if it has finished, and otherwise a promise
 * or another `Pending`. Calls must take effect in the order in which they are made, `free` included.
 */
export interface DeviceDriver<Memory> {
  /** Whether the device can hold `dtype` and, if `op` is given, reduce it with that op. `op` always fits the dtype. */
  supports(dtype: DType, op?: DeviceOp): boolean;
  /** Allocates `length` elements, all zero. */
  alloc(dtype: DType, length: number): Memory;
  /** Frees an allocation. */
  free(memory: Memory): void;
  /** Copies `array` to the device. */
  write(to: Extent<Memory>, array: TypedArray): Pending | void;
  /** Copies elements from the device into `into`. */
  read(from: Extent<Memory>, into: TypedArray): Pending | void;
  /**
   * Combines `source` into `destination`, element by element. If they overlap, it must use the old values of `source`.
   * Leave it out if the device only holds data: collectives then treat its buffers as arrays, so other ranks may pass those.
   */
  reduce?(op: DeviceOp, source: Extent<Memory>, destination: Extent<Memory>): Pending | void;
  /** Finishes once all earlier calls have. */
  synchronize(): Pending | void;
  /** The address of an allocation. Define it if two allocations can overlap, so that Tutti can see when they do. */
  addressOf?(memory: Memory): number;
  /**
   * A typed array over an extent. Define it only if the memory is the host's: collectives then use that array directly.
   */
  view?(extent: Extent<Memory>): TypedArray;
}

/** An allocation, freed when the buffer and every op that keeps it alive have let go. */
class Storage {
  private holders = 1;

  constructor(
    readonly driver: DeviceDriver<unknown>,
    readonly memory: unknown,
  ) {}

  retain(): void {
    this.holders++;
  }

  release(): void {
    if (--this.holders === 0) this.driver.free(this.memory);
  }
}

export class DriverRegion extends Region {
  constructor(
    device: Device,
    private readonly storage: Storage,
    readonly extent: Extent,
  ) {
    const type = TYPES[extent.dtype];
    const address = storage.driver.addressOf?.(extent.memory);
    const space = address === undefined ? storage : storage.driver;
    super(device, type, extent.length, space, (address ?? 0) + extent.offset * type.bytes);
  }

  part(offset: number, length: number): Extent {
    return { ...this.extent, offset: this.extent.offset + offset, length };
  }

  reduce(op: DeviceOp, source: DriverRegion): Pending | void {
    return this.storage.driver.reduce!(op, source.extent, this.extent);
  }

  /** Starts a `load` or a `store`. */
  start(move: 'load' | 'store', offset: number, array: TypedArray): Pending | void {
    const { driver } = this.storage;
    const part = this.part(offset, array.length);
    return move === 'load' ? driver.read(part, array) : driver.write(part, array);
  }

  *load(offset: number, into: TypedArray): Steps {
    yield this.start('load', offset, into);
  }

  *store(offset: number, from: TypedArray): Steps {
    yield this.start('store', offset, from);
  }
}

export class DriverBuffer implements DeviceBuffer {
  readonly dtype: DType;
  readonly length: number;
  readonly byteLength: number;
  readonly byteOffset: number;
  readonly #elements: Elements;
  #disposed = false;

  constructor(
    readonly device: Device,
    readonly storage: Storage,
    readonly extent: Extent,
    private readonly whole?: DriverBuffer,
  ) {
    this.dtype = extent.dtype;
    this.length = extent.length;
    this.byteLength = extent.length * TYPES[extent.dtype].bytes;
    this.byteOffset = extent.offset * TYPES[extent.dtype].bytes;
    this.#elements = storage.driver.view?.(extent) ?? new DriverRegion(device, storage, extent);
  }

  get disposed(): boolean {
    return this.#disposed || (this.whole?.disposed ?? false);
  }

  /** The buffer's memory. Throws if the buffer has been disposed. */
  open(where: string, name: string): Elements {
    if (this.disposed) throw invalid(`${where}: \`${name}\` is a disposed DeviceBuffer.`);
    return this.#elements;
  }

  subarray(begin = 0, end = this.length): DriverBuffer {
    this.open('subarray', 'this');
    const { length, extent } = this;
    const indexOf = (name: string, value: number): number => {
      const bound = checkInteger('subarray', name, value, -length, length);
      return bound < 0 ? bound + length : bound;
    };
    const from = indexOf('begin', begin);
    const to = indexOf('end', end);
    const part = { ...extent, offset: extent.offset + from, length: Math.max(0, to - from) };
    return new DriverBuffer(this.device, this.storage, part, this.whole ?? this);
  }

  dispose(): void {
    if (this.#disposed) return;
    if (this.whole === undefined) checkFree('dispose', this.#elements, true);
    this.#disposed = true;
    if (this.whole === undefined) this.storage.release();
  }
}

function promiseOf(pending: Pending | void): Promise<void> {
  return pending ? new Promise((resolve, reject) => void pending.then(resolve, reject)) : Promise.resolve();
}

const passiveDevices = new WeakSet<Device>();

/** Whether a device only holds data, and leaves every reduction to the host. */
export const isPassive = (device: Device | undefined): boolean => device !== undefined && passiveDevices.has(device);

const BUILT_IN: readonly string[] = OP_KINDS.slice(0, -2);
const UPLOAD_OPTIONS = new Set(['dtype']);
const REDUCE_OPTIONS = new Set(['offset', 'length']);

/**
 * Makes a `Device` of a `DeviceDriver`, by adding views, disposal and the checks of arguments. A bad argument throws at
 * the call, as it does for a collective.
 */
export class BaseDevice<Memory> implements Device {
  /** The device's name, which appears in errors. */
  readonly name: string;
  readonly #driver: DeviceDriver<Memory>;

  /** `name` is what errors call the device. */
  constructor(name: string, driver: DeviceDriver<Memory>) {
    this.name = name;
    this.#driver = driver;
    if (driver.reduce === undefined) passiveDevices.add(this);
  }

  /** Whether the device can hold `dtype` and, if `op` is given, reduce it with that op. */
  supports(dtype: DType, op?: BuiltInOp): boolean {
    if (!DTYPES.includes(dtype) || !this.#driver.supports(dtype)) return false;
    if (op === undefined) return true;
    if (isPassive(this)) return false;
    const fits = BUILT_IN.includes(op) && checkOp('supports', op).misfit(TYPES[dtype]) === undefined;
    return fits && this.#driver.supports(dtype, op === 'avg' ? 'sum' : op);
  }

  /** Allocates a buffer of zeros. */
  alloc<D extends DType>(dtype: D, length: number): DeviceBuffer<D> {
    const where = 'device.alloc';
    this.checkSupported(where, checkDType(where, dtype).name);
    return this.adopt(this.#driver.alloc(dtype, checkCount(where, 'length', length)), dtype, length);
  }

  /** Allocates a buffer, and copies `array` into it. */
  upload<D extends DType>(array: TypedArray, options?: { dtype?: D }): Promise<DeviceBuffer<D>> {
    const where = 'device.upload';
    const type = typeOfArray(where, 'array', array, checkOptions(where, options, UPLOAD_OPTIONS).dtype);
    this.checkSupported(where, type.name);
    checkFreeHere(where, array, false);
    const buffer = this.alloc(type.name as D, array.length);
    const giveUp = (thrown: unknown): never => {
      buffer.dispose();
      throw thrown;
    };
    try {
      return this.write(buffer, array).then(() => buffer, giveUp);
    } catch (thrown) {
      return giveUp(thrown);
    }
  }

  /** Copies `array` into `buffer`, starting at `offset`. */
  write(buffer: DeviceBuffer, array: TypedArray, offset = 0): Promise<void> {
    const where = 'device.write';
    const type = typeOfArray(where, 'array', array, this.own(where, 'buffer', buffer).dtype);
    const to = this.range(where, 'buffer', buffer, true, offset, array.length);
    checkFreeHere(where, array, false);
    return promiseOf(this.#driver.write(to, viewAs(type, array)));
  }

  /** Copies a buffer, or `length` elements of it from `offset`, into a new typed array. */
  read<D extends DType>(buffer: DeviceBuffer<D>, offset = 0, length?: number): Promise<ArrayOf[D]> {
    const from = this.range('device.read', 'buffer', buffer, false, offset, length);
    const copy = newArray('device.read', TYPES[from.dtype], from.length) as ArrayOf[D];
    return promiseOf(this.#driver.read(from, copy)).then(() => copy);
  }

  /** Fills `array` from `buffer`, starting at `offset` there, and resolves to `array`. */
  readInto<T extends TypedArray>(buffer: DeviceBuffer, array: T, offset = 0): Promise<T> {
    const where = 'device.readInto';
    const type = typeOfArray(where, 'array', array, this.own(where, 'buffer', buffer).dtype);
    const from = this.range(where, 'buffer', buffer, false, offset, array.length);
    checkFreeHere(where, array, true);
    return promiseOf(this.#driver.read(from, viewAs(type, array))).then(() => array);
  }

  /** Combines `source` into `destination` by `op`, element by element. The options are `offset` and `length`. */
  reduce(op: string, source: DeviceBuffer, destination: DeviceBuffer, options?: object): Promise<void> {
    const where = 'device.reduce';
    const { offset = 0, length } = checkOptions(where, options, REDUCE_OPTIONS);
    const kind = checkChoice(where, 'op', op, DEVICE_OPS);
    const from = this.range(where, 'source', source, false, 0, length);
    const to = this.range(where, 'destination', destination, true, offset, from.length);
    if (from.dtype !== to.dtype)
      throw invalid(`${where}: \`source\` holds ${from.dtype}, but \`destination\` ${to.dtype}.`);
    const misfit = checkOp(where, kind).misfit(TYPES[to.dtype]);
    if (misfit !== undefined) throw invalid(`${where}: ${misfit}`);
    this.checkSupported(where, to.dtype, kind);
    return promiseOf(this.#driver.reduce!(kind, from, to));
  }

  /** Resolves once all work given to the device has finished. */
  synchronize(): Promise<void> {
    return promiseOf(this.#driver.synchronize());
  }

  /** Wraps memory that the driver has already allocated in a buffer. Disposing the buffer calls the driver's `free`. */
  protected adopt<D extends DType>(memory: Memory, dtype: D, length: number): DeviceBuffer<D> {
    const extent = { memory, dtype, offset: 0, length };
    return new DriverBuffer(this, new Storage(this.#driver, memory), extent) as unknown as DeviceBuffer<D>;
  }

  /**
   * Returns the extent of a buffer, or of part of it, after checking that it may be read or, with `writes`, written.
   * `where` and `name` are the method and the argument that an error names.
   */
  protected range(
    where: string,
    name: string,
    buffer: unknown,
    writes: boolean,
    offset: unknown = 0,
    length?: unknown,
  ): Extent<Memory> {
    const whole = this.own(where, name, buffer);
    const begin = checkInteger(where, 'offset', offset, 0, whole.length);
    const count = checkInteger(where, 'length', length ?? whole.length - begin, 0, whole.length - begin);
    const part = whole.subarray(begin, begin + count);
    checkFreeHere(where, part.open(where, name), writes);
    return part.extent as Extent<Memory>;
  }

  /** Returns the extent of a buffer, after checking that it belongs to this device and is not disposed. */
  protected extentOf(where: string, name: string, buffer: unknown): Extent<Memory> {
    return this.own(where, name, buffer).extent as Extent<Memory>;
  }

  /** Throws `ERR_UNSUPPORTED` unless the device supports `dtype` and `op`. */
  protected checkSupported(where: string, dtype: DType, op?: DeviceOp): void {
    if (this.supports(dtype, op)) return;
    const lacks = op === undefined ? dtype : `'${op}' for ${dtype}`;
    throw new TuttiError('ERR_UNSUPPORTED', `${where}: the device '${this.name}' has no ${lacks}.`);
  }

  private own(where: string, name: string, buffer: unknown): DriverBuffer {
    if (buffer instanceof DriverBuffer && buffer.device === this) {
      buffer.open(where, name);
      return buffer;
    }
    const is = buffer instanceof DriverBuffer ? `one of another, '${buffer.device.name}'` : show(buffer);
    throw invalid(`${where}: \`${name}\` must be a DeviceBuffer of this device, but is ${is}.`);
  }
}
