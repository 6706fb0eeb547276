/** `comm.device` where there is no GPU: buffers in the backend's fastest host memory. */
import { platform } from '#platform';
import type { HostMemory } from '../backend/link.js';
import { checkChoice, checkInteger, checkOptions } from '../checks.js';
import { allocate, free } from '../data/allocations.js';
import { bytesOf, newArray, overlap, typeOfArray } from '../data/arrays.js';
import { checkFree } from '../data/claims.js';
import { DTYPES, TYPES, type ArrayOf, type DType, type TypedArray } from '../data/dtypes.js';
import { invalid } from '../errors.js';
import { checkOp, OP_KINDS } from '../ops/reduction.js';
import { show } from '../wording.js';
import type { Device, DeviceBuffer } from './device.js';

/** An allocation, freed when the buffer and every op that keeps it alive have let go. */
class Storage {
  private holders = 1;

  constructor(private readonly array: TypedArray) {}

  retain(): void {
    this.holders++;
  }

  release(): void {
    if (--this.holders === 0) free('dispose', this.array);
  }
}

export class HostBuffer implements DeviceBuffer {
  readonly length: number;
  readonly byteLength: number;
  readonly storage: Storage;
  private disposed = false;

  constructor(
    readonly device: Device,
    readonly dtype: DType,
    readonly array: TypedArray,
    private readonly whole?: HostBuffer,
  ) {
    this.length = array.length;
    this.byteLength = array.byteLength;
    this.storage = whole?.storage ?? new Storage(array);
  }

  /** The buffer's memory, unless it is disposed. */
  open(where: string, name: string): TypedArray {
    if (this.disposed || this.whole?.disposed) throw invalid(`${where}: \`${name}\` is a disposed DeviceBuffer.`);
    return this.array;
  }

  subarray(begin = 0, end = this.length): HostBuffer {
    const array = this.open('subarray', 'this');
    const bound = (name: string, value: number): number =>
      checkInteger('subarray', name, value, -this.length, this.length);
    const part = array.subarray(bound('begin', begin), bound('end', end));
    return new HostBuffer(this.device, this.dtype, part, this.whole ?? this);
  }

  dispose(): void {
    if (this.disposed) return;
    if (this.whole === undefined) {
      checkFree('dispose', this.array, true);
      this.storage.release();
    }
    this.disposed = true;
  }
}

const DEVICE_OPS = ['sum', 'prod', 'min', 'max', 'and', 'or', 'xor'] as const;
const UPLOAD_OPTIONS = new Set(['dtype']);
const REDUCE_OPTIONS = new Set(['offset', 'length']);

/** All work is done within the call. A bad argument throws there, as it does for a collective. */
export class HostDevice implements Device {
  readonly name = 'host';

  constructor(private readonly memory: HostMemory) {}

  supports(dtype: DType, op = 'sum'): boolean {
    const builtIn = (OP_KINDS.slice(0, -2) as string[]).includes(op);
    return DTYPES.includes(dtype) && builtIn && checkOp('supports', op).misfit(TYPES[dtype]) === undefined;
  }

  alloc<D extends DType>(dtype: D, length: number): DeviceBuffer<D> {
    return new HostBuffer(
      this,
      dtype,
      allocate('device.alloc', this.memory, dtype, length),
    ) as unknown as DeviceBuffer<D>;
  }

  upload<D extends DType>(array: TypedArray, options?: { dtype?: D }): Promise<DeviceBuffer<D>> {
    const where = 'device.upload';
    const type = typeOfArray(where, 'array', array, checkOptions(where, options, UPLOAD_OPTIONS).dtype);
    checkFree(where, array, false);
    const buffer = this.alloc(type.name as D, array.length);
    return this.write(buffer, array).then(() => buffer);
  }

  write(buffer: DeviceBuffer, array: TypedArray, offset = 0): Promise<void> {
    const where = 'device.write';
    this.open(where, 'buffer', buffer);
    typeOfArray(where, 'array', array, buffer.dtype);
    const target = this.range(where, 'buffer', buffer, offset, array.length, true);
    checkFree(where, array, false);
    bytesOf(target).set(bytesOf(array));
    return Promise.resolve();
  }

  read<D extends DType>(buffer: DeviceBuffer<D>, offset = 0, length?: number): Promise<ArrayOf[D]> {
    const source = this.range('device.read', 'buffer', buffer, offset, length, false);
    const copy = newArray('device.read', TYPES[buffer.dtype], source.length);
    platform.copy(bytesOf(copy), bytesOf(source));
    return Promise.resolve(copy as ArrayOf[D]);
  }

  reduce(op: string, source: DeviceBuffer, destination: DeviceBuffer, options?: object): Promise<void> {
    const where = 'device.reduce';
    const { offset = 0, length } = checkOptions(where, options, REDUCE_OPTIONS);
    const kind = checkChoice(where, 'op', op, DEVICE_OPS);
    let from = this.range(where, 'source', source, 0, length, false);
    const to = this.range(where, 'destination', destination, offset, from.length, true);
    const type = TYPES[destination.dtype];
    if (source.dtype !== type.name)
      throw invalid(`${where}: \`source\` holds ${source.dtype}, but \`destination\` ${type.name}.`);
    const misfit = checkOp(where, kind).misfit(type);
    if (misfit !== undefined) throw invalid(`${where}: ${misfit}`);
    if (overlap(from, to) && from.byteOffset !== to.byteOffset) from = from.slice();
    const spec = { dtype: type.name, op: kind, prefixes: false, ranks: 1, scales: undefined };
    this.memory.fold(spec, [bytesOf(to), bytesOf(from)], [bytesOf(to)]);
    return Promise.resolve();
  }

  synchronize(): Promise<void> {
    return Promise.resolve();
  }

  private open(where: string, name: string, buffer: unknown): TypedArray {
    if (buffer instanceof HostBuffer && buffer.device === this) return buffer.open(where, name);
    throw invalid(
      `${where}: \`${name}\` must be a DeviceBuffer of this device, but is ${show(buffer)} from elsewhere.`,
    );
  }

  private range(
    where: string,
    name: string,
    buffer: unknown,
    offset: unknown,
    length: unknown,
    writes: boolean,
  ): TypedArray {
    const array = this.open(where, name, buffer);
    const begin = checkInteger(where, 'offset', offset, 0, array.length);
    const count = checkInteger(where, 'length', length ?? array.length - begin, 0, array.length - begin);
    const part = array.subarray(begin, begin + count);
    checkFree(where, part, writes);
    return part;
  }
}
