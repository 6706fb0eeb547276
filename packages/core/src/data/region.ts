import type { Device } from '../device/device.js';
import type { Steps } from '../device/job.js';
import type { ElementType, TypedArray } from './dtypes.js';

/** What claims and checks for overlap read of a typed array. */
export interface Bytes {
  readonly buffer: object;
  readonly byteOffset: number;
  readonly byteLength: number;
}

/** Elements that an operation reaches by copying them to and from host memory. */
export abstract class Region implements Bytes {
  readonly byteLength: number;

  /** A region of host memory has no `device`. */
  constructor(
    readonly device: Device | undefined,
    readonly type: ElementType,
    readonly length: number,
    readonly buffer: object,
    readonly byteOffset: number,
  ) {
    this.byteLength = length * type.bytes;
  }

  /** Each moves the whole array, which is of the dtype's own class, from or to element `offset`. */
  abstract load(offset: number, into: TypedArray): Steps;
  abstract store(offset: number, from: TypedArray): Steps;
}

/** A checked buffer. */
export type Elements = TypedArray | Region;

/** V8 inlines this test, where `instanceof` an imported class is a call. */
export function isRegion(elements: Elements): elements is Region {
  return !ArrayBuffer.isView(elements);
}

/** Calling a typed array's getter directly takes half the time of reading its property, and as little for every class. */
function getterOf<Name extends keyof Bytes>(name: Name): (bytes: Bytes) => Bytes[Name] {
  // eslint-disable-next-line @typescript-eslint/unbound-method -- it is given its receiver at each call
  const get = Object.getOwnPropertyDescriptor(Object.getPrototypeOf(Int8Array.prototype), name)!.get as () => Bytes[Name];
  return (bytes) => (ArrayBuffer.isView(bytes) ? get.call(bytes) : bytes[name]);
}

export const bufferOf = getterOf('buffer');
export const byteOffsetOf = getterOf('byteOffset');
export const byteLengthOf = getterOf('byteLength');
