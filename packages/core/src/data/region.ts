import type { Device } from './device.js';
import type { ElementType, TypedArray } from './dtypes.js';
import { GETTERS } from './getters.js';
import type { Steps } from './work.js';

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

  /**
   * `load` fills an array from the region, and `store` copies one into it, starting at element `offset` of the region.
   * The array is of the dtype's own class.
   */
  abstract load(offset: number, into: TypedArray): Steps;
  abstract store(offset: number, from: TypedArray): Steps;
}

/** A buffer argument that has been checked. */
export type Elements = TypedArray | Region;

/** Faster than `instanceof Region`: V8 inlines this test, and makes a call for `instanceof` of an imported class. */
export function isRegion(elements: Elements): elements is Region {
  return !ArrayBuffer.isView(elements);
}

const { buffer, byteOffset, byteLength } = GETTERS;
const isArray = (bytes: Bytes): bytes is TypedArray => ArrayBuffer.isView(bytes);

export const bufferOf = (bytes: Bytes): object => (isArray(bytes) ? buffer.call(bytes) : bytes.buffer);
export const byteOffsetOf = (bytes: Bytes): number => (isArray(bytes) ? byteOffset.call(bytes) : bytes.byteOffset);
export const byteLengthOf = (bytes: Bytes): number => (isArray(bytes) ? byteLength.call(bytes) : bytes.byteLength);
