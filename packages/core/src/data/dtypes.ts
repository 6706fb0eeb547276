import { checkChoice } from '../checks.js';
import { BF16Bits, F16Bits, F8E4M3Bits, F8E5M2Bits } from './bits-arrays.js';

/** The typed array of each dtype. For example, `ArrayOf['f32']` is `Float32Array`. */
export interface ArrayOf {
  /** Signed 8-bit integers. */
  i8: Int8Array;
  /** Unsigned 8-bit integers. */
  u8: Uint8Array;
  /** Signed 16-bit integers. */
  i16: Int16Array;
  /** Unsigned 16-bit integers. */
  u16: Uint16Array;
  /** Signed 32-bit integers. */
  i32: Int32Array;
  /** Unsigned 32-bit integers. */
  u32: Uint32Array;
  /** Signed 64-bit integers. */
  i64: BigInt64Array;
  /** Unsigned 64-bit integers. */
  u64: BigUint64Array;
  /** IEEE single-precision floats. */
  f32: Float32Array;
  /** IEEE double-precision floats. */
  f64: Float64Array;
  /** IEEE half-precision floats. */
  f16: F16Bits;
  /** bfloat16 floats, which have the range of `f32` and 8 bits of precision. */
  bf16: BF16Bits;
  /** 8-bit floats with 4 exponent bits and no infinity. */
  f8e4m3: F8E4M3Bits;
  /** 8-bit floats with 5 exponent bits. */
  f8e5m2: F8E5M2Bits;
}

/** The name of an element type, such as `'f32'`. */
export type DType = keyof ArrayOf;
/** The floats under 32 bits, which are stored as bits and accumulate in f32. */
export type NarrowDType = 'f16' | 'bf16' | 'f8e4m3' | 'f8e5m2';
/** The dtypes of floats. */
export type FloatDType = 'f32' | 'f64' | NarrowDType;

/** `Float16Array`, where the program's TypeScript library has it. */
export type NativeF16 = typeof globalThis extends { Float16Array: { prototype: infer T } } ? T : never;

/** Any typed array. */
export type TypedArray = ArrayOf[DType] | Uint8ClampedArray | NativeF16;

export interface ArrayClass {
  new (length: number): TypedArray;
  new (buffer: ArrayBufferLike, byteOffset: number, length: number): TypedArray;
  readonly BYTES_PER_ELEMENT: number;
}

/** What is known of a dtype. There is one object for each, so they compare by identity. */
export interface ElementType {
  readonly name: DType;
  /** Its number in a call's descriptor. */
  readonly id: number;
  readonly bytes: number;
  readonly kind: 'signed' | 'unsigned' | 'float' | 'narrow';
  readonly Array: ArrayClass;
}

const TABLE: Record<DType, [ElementType['kind'], ArrayClass]> = {
  i8: ['signed', Int8Array],
  u8: ['unsigned', Uint8Array],
  i16: ['signed', Int16Array],
  u16: ['unsigned', Uint16Array],
  i32: ['signed', Int32Array],
  u32: ['unsigned', Uint32Array],
  i64: ['signed', BigInt64Array],
  u64: ['unsigned', BigUint64Array],
  f32: ['float', Float32Array],
  f64: ['float', Float64Array],
  f16: ['narrow', F16Bits],
  bf16: ['narrow', BF16Bits],
  f8e4m3: ['narrow', F8E4M3Bits],
  f8e5m2: ['narrow', F8E5M2Bits],
};

export const DTYPES = Object.keys(TABLE) as DType[];

/** What is known of each dtype, by its name. */
export const TYPES = Object.fromEntries(
  DTYPES.map((name, id): [DType, ElementType] => {
    const [kind, Array] = TABLE[name];
    return [name, { name, id, bytes: Array.BYTES_PER_ELEMENT, kind, Array }];
  }),
) as Record<DType, ElementType>;

/** Returns the type that a dtype names, or throws if it names none. */
export function checkDType(where: string, value: unknown): ElementType {
  return TYPES[checkChoice(where, 'dtype', value, DTYPES)];
}

export function isInteger(type: ElementType): boolean {
  return type.kind === 'signed' || type.kind === 'unsigned';
}

/** The least and greatest value of an integer type. */
export function rangeOf(type: ElementType): [bigint, bigint] {
  const span = 1n << BigInt(8 * type.bytes);
  return type.kind === 'signed' ? [-span / 2n, span / 2n - 1n] : [0n, span - 1n];
}
