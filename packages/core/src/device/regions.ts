/** The regions that are not a driver's, and copies between regions. */
import { platform } from '#platform';
import { bytesOf, newArray } from '../data/arrays.js';
import type { Device, DeviceBuffer } from '../data/device.js';
import { DTYPES, TYPES, type ElementType, type TypedArray } from '../data/dtypes.js';
import { Region, type Elements } from '../data/region.js';
import { allEnded, type Pending, type Steps } from '../data/work.js';
import { invalid } from '../errors.js';
import { show } from '../wording.js';
import { DriverBuffer, DriverRegion, isPassive } from './base-device.js';
import { tensorsOf } from './tensor-device.js';

const CHUNK_BYTES = 4 * 2 ** 20;

/**
 * The most bytes that a region's device is asked to read or write at once. A tensor library gets the whole region, as
 * each slice costs it a new tensor.
 */
export function chunkBytesOf({ device, byteLength }: Region): number {
  return tensorsOf(device) === undefined ? CHUNK_BYTES : Math.max(CHUNK_BYTES, byteLength);
}

class HostRegion extends Region {
  constructor(array: TypedArray, type: ElementType) {
    super(undefined, type, array.length, array.buffer, array.byteOffset);
  }

  /** Unlike `subarray`, this throws where the user's buffer was transferred or shrunk. */
  private bytes(offset: number, { byteLength }: TypedArray): Uint8Array {
    return new Uint8Array(this.buffer as ArrayBuffer, this.byteOffset + offset * this.type.bytes, byteLength);
  }

  *load(offset: number, into: TypedArray): Steps {
    yield platform.copy(bytesOf(into), this.bytes(offset, into));
  }

  *store(offset: number, from: TypedArray): Steps {
    yield platform.copy(this.bytes(offset, from), bytesOf(from));
  }
}

/** A buffer that is reached through its device's public methods. */
class ForeignRegion extends Region {
  constructor(private readonly source: DeviceBuffer) {
    const { device, dtype, length, storage, byteOffset = 0 } = source;
    super(device, TYPES[dtype], length, storage ?? source, storage === undefined ? 0 : byteOffset);
  }

  *load(offset: number, into: TypedArray): Steps {
    const { device } = this.source;
    const read = (yield Promise.resolve(device.read(this.source, offset, into.length))) as TypedArray;
    if (!ArrayBuffer.isView(read) || read.length !== into.length || read.byteLength !== into.byteLength) {
      const got = ArrayBuffer.isView(read) ? `${show(read)} of ${read.length}` : show(read);
      throw new Error(`the device '${device.name}' was to read ${into.length} ${this.type.name}, but gave ${got}.`);
    }
    platform.copy(bytesOf(into), bytesOf(read));
  }

  /** The device gets a plain copy: `from` is a view of the backend's heap, and is reused. */
  *store(offset: number, from: TypedArray): Steps {
    yield Promise.resolve(this.source.device.write(this.source, from.slice(), offset));
  }
}

/** Several regions of one dtype, end to end. */
export class JoinedRegion extends Region {
  constructor(readonly members: readonly Region[]) {
    const length = members.reduce((sum, member) => sum + member.length, 0);
    super(members.find(({ device }) => device !== undefined)?.device, members[0].type, length, members, 0);
  }

  load(offset: number, into: TypedArray): Steps {
    return this.each('load', offset, into);
  }

  store(offset: number, from: TypedArray): Steps {
    return this.each('store', offset, from);
  }

  private *each(move: 'load' | 'store', offset: number, array: TypedArray): Steps {
    const together: (() => Pending | void)[] = [];
    let start = 0;
    for (const member of this.members) {
      const from = Math.max(offset, start);
      const to = Math.min(offset + array.length, start + member.length);
      const at = from - start;
      start += member.length;
      if (from >= to) continue;
      const part = array.subarray(from - offset, to - offset);
      // Each copy waits for a round trip to the device, so a bucket of many short buffers makes them all at once.
      if (member instanceof DriverRegion && isPassive(member.device)) together.push(() => member.start(move, at, part));
      else yield* member[move](at, part);
    }
    if (together.length > 0) yield allEnded(together.map(async (copy) => copy()));
  }
}

export function isDeviceBuffer(value: unknown): value is DeviceBuffer {
  return typeof value === 'object' && value !== null && 'device' in value && 'dtype' in value;
}

export function openBuffer(where: string, name: string, buffer: DeviceBuffer): Elements {
  if (buffer instanceof DriverBuffer) return buffer.open(where, name);
  const device = buffer.device as Partial<Device> | null;
  const methods = ['supports', 'alloc', 'write', 'read', 'reduce'] as const;
  const missing = methods.find((method) => typeof device?.[method] !== 'function');
  const { dtype, length, byteLength } = buffer;
  let flaw: string | undefined;
  if (missing !== undefined) flaw = `its device has no \`${missing}\``;
  else if (!DTYPES.includes(dtype)) flaw = `its dtype is ${show(dtype)}`;
  else if (!Number.isSafeInteger(length) || length < 0) flaw = `its length is ${show(length)}`;
  else if (byteLength !== length * TYPES[dtype].bytes) flaw = `${length} ${dtype} do not take ${byteLength} bytes`;
  if (flaw !== undefined) throw invalid(`${where}: \`${name}\` is not a valid DeviceBuffer: ${flaw}.`);
  if (buffer.disposed) throw invalid(`${where}: \`${name}\` is a disposed DeviceBuffer.`);
  return new ForeignRegion(buffer);
}

export function regionOf(elements: Elements, type: ElementType): Region {
  return elements instanceof Region ? elements : new HostRegion(elements, type);
}

/** Runs `use` with a new buffer of a device, which is disposed however that ends. */
export function* withTemporary(
  device: Device,
  type: ElementType,
  length: number,
  use: (region: Region, buffer: DeviceBuffer) => Steps,
): Steps {
  const buffer = device.alloc(type.name, length);
  try {
    yield* use(regionOf(openBuffer('device.alloc', 'its result', buffer), type), buffer);
  } finally {
    buffer.dispose();
  }
}

/** Moves a whole array to or from element `offset` of a region, a chunk at a time. */
export function* inChunks(region: Region, move: 'load' | 'store', offset: number, array: TypedArray): Steps {
  const chunk = chunkBytesOf(region) / region.type.bytes;
  for (let at = 0; at < array.length; at += chunk) yield* region[move](offset + at, array.subarray(at, at + chunk));
}

/** Copies between regions of equal length through a chunk of host memory. */
export function* copyThroughHost(from: Region, to: Region): Steps {
  const chunk = newArray('a copy', from.type, Math.min(from.length, CHUNK_BYTES / from.type.bytes));
  for (let at = 0; at < from.length; at += chunk.length) {
    const part = chunk.subarray(0, from.length - at);
    yield* from.load(at, part);
    yield* to.store(at, part);
  }
}
