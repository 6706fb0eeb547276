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
