/** Typed arrays for floats that JavaScript has no array for. `slice` and `subarray` keep the class, and so the dtype. */

/** The static side of `F16Bits` and the other arrays of narrow floats. They take bits: use `encode` for numbers. */
export interface BitsArrayConstructor<T> {
  /** Makes an array of `source` zeros, or one that holds the given bits. */
  new (source?: number | ArrayLike<number> | Iterable<number>): T;
  /** Makes a view of `buffer`. */
  new (buffer: ArrayBufferLike, byteOffset?: number, length?: number): T;
  /** The size of an element in bytes. */
  readonly BYTES_PER_ELEMENT: number;
  /** Makes an array of the given bits. */
  of<Self>(this: new () => Self, ...bits: number[]): Self;
  /** Makes an array of the given bits. */
  from<Self>(this: new () => Self, bits: ArrayLike<number> | Iterable<number>): Self;
}

/** IEEE half-precision floats, as their bits. */
export class F16Bits extends (Uint16Array as BitsArrayConstructor<Uint16Array>) {
  /** The dtype by which collectives know what the bits mean. */
  declare readonly dtype: 'f16';
  /** A copy of some elements, of the same class. */
  declare slice: (start?: number, end?: number) => this & Uint16Array<ArrayBuffer>;
  /** A view of some elements, of the same class. */
  declare subarray: (begin?: number, end?: number) => this;
}

/** bfloat16 values, as their bits. */
export class BF16Bits extends (Uint16Array as BitsArrayConstructor<Uint16Array>) {
  /** The dtype by which collectives know what the bits mean. */
  declare readonly dtype: 'bf16';
  /** A copy of some elements, of the same class. */
  declare slice: (start?: number, end?: number) => this & Uint16Array<ArrayBuffer>;
  /** A view of some elements, of the same class. */
  declare subarray: (begin?: number, end?: number) => this;
}

/** 8-bit floats with 4 exponent bits and no infinity, as their bits. */
export class F8E4M3Bits extends (Uint8Array as BitsArrayConstructor<Uint8Array>) {
  /** The dtype by which collectives know what the bits mean. */
  declare readonly dtype: 'f8e4m3';
  /** A copy of some elements, of the same class. */
  declare slice: (start?: number, end?: number) => this & Uint8Array<ArrayBuffer>;
  /** A view of some elements, of the same class. */
  declare subarray: (begin?: number, end?: number) => this;
}

/** 8-bit floats with 5 exponent bits, as their bits. */
export class F8E5M2Bits extends (Uint8Array as BitsArrayConstructor<Uint8Array>) {
  /** The dtype by which collectives know what the bits mean. */
  declare readonly dtype: 'f8e5m2';
  /** A copy of some elements, of the same class. */
  declare slice: (start?: number, end?: number) => this & Uint8Array<ArrayBuffer>;
  /** A view of some elements, of the same class. */
  declare subarray: (begin?: number, end?: number) => this;
}

Object.defineProperty(F16Bits.prototype, 'dtype', { value: 'f16' });
Object.defineProperty(BF16Bits.prototype, 'dtype', { value: 'bf16' });
Object.defineProperty(F8E4M3Bits.prototype, 'dtype', { value: 'f8e4m3' });
Object.defineProperty(F8E5M2Bits.prototype, 'dtype', { value: 'f8e5m2' });
