/** Typed arrays for floats that JavaScript has no array for. `slice` and `subarray` keep the class, and so the dtype. */

/** The constructors of a typed array, as one type that a class can extend. */
interface Of<T> {
  new (source?: number | ArrayLike<number> | Iterable<number>): T;
  new (buffer: ArrayBufferLike, byteOffset?: number, length?: number): T;
  readonly BYTES_PER_ELEMENT: number;
  of<Self>(this: new () => Self, ...bits: number[]): Self;
  from<Self>(this: new () => Self, bits: ArrayLike<number> | Iterable<number>): Self;
}

/** IEEE half-precision floats, as their bits. */
export class F16Bits extends (Uint16Array as Of<Uint16Array>) {
  declare readonly dtype: 'f16';
  declare slice: (start?: number, end?: number) => this & Uint16Array<ArrayBuffer>;
  declare subarray: (begin?: number, end?: number) => this;
}

/** bfloat16 values, as their bits. */
export class BF16Bits extends (Uint16Array as Of<Uint16Array>) {
  declare readonly dtype: 'bf16';
  declare slice: (start?: number, end?: number) => this & Uint16Array<ArrayBuffer>;
  declare subarray: (begin?: number, end?: number) => this;
}

/** 8-bit floats with 4 exponent bits and no infinity, as their bits. */
export class F8E4M3Bits extends (Uint8Array as Of<Uint8Array>) {
  declare readonly dtype: 'f8e4m3';
  declare slice: (start?: number, end?: number) => this & Uint8Array<ArrayBuffer>;
  declare subarray: (begin?: number, end?: number) => this;
}

/** 8-bit floats with 5 exponent bits, as their bits. */
export class F8E5M2Bits extends (Uint8Array as Of<Uint8Array>) {
  declare readonly dtype: 'f8e5m2';
  declare slice: (start?: number, end?: number) => this & Uint8Array<ArrayBuffer>;
  declare subarray: (begin?: number, end?: number) => this;
}

Object.defineProperty(F16Bits.prototype, 'dtype', { value: 'f16' });
Object.defineProperty(BF16Bits.prototype, 'dtype', { value: 'bf16' });
Object.defineProperty(F8E4M3Bits.prototype, 'dtype', { value: 'f8e4m3' });
Object.defineProperty(F8E5M2Bits.prototype, 'dtype', { value: 'f8e5m2' });
