/** Reading the dtype and the bytes of the user's typed arrays. */
import { invalid, TuttiError } from '../errors.js';
import { show } from '../wording.js';
import { checkDType, TYPES, type ArrayClass, type DType, type ElementType, type TypedArray } from './dtypes.js';
import { isFreed, isInFreedMemory } from './freed.js';
import { lengthOf } from './getters.js';
import { notAnArray } from './not-an-array.js';
import { bufferOf, byteLengthOf, byteOffsetOf, Region, type Bytes, type Elements } from './region.js';

export const NO_BYTES = new Uint8Array(0);

/** Dtypes by `Symbol.toStringTag`, which a subclass inherits and an array from another realm has too. */
const BY_TAG = new Map<unknown, ElementType>([
  ...Object.values(TYPES).map((type): [string, ElementType] => [type.Array.name, type]),
  ['Uint8ClampedArray', TYPES.u8],
  ['Float16Array', TYPES.f16],
]);

const { f32: F32, f64: F64, i32: I32 } = TYPES;
/** The dtypes of the classes seen so far. */
const BY_CLASS = new WeakMap<object, ElementType>();

function typeOfNewClass(array: TypedArray): ElementType | undefined {
  const stored = BY_TAG.get(array[Symbol.toStringTag]);
  if (stored === undefined) return undefined;
  const declared = (Object.getPrototypeOf(array) as { dtype?: DType }).dtype;
  const narrow = declared === undefined ? undefined : (TYPES[declared] as ElementType | undefined);
  const type = narrow !== undefined && holdsBitsOf(stored, narrow) ? narrow : stored;
  if (typeof array.constructor === 'function') BY_CLASS.set(array.constructor, type);
  return type;
}

function holdsBitsOf(stored: ElementType, narrow: ElementType): boolean {
  return narrow.kind === 'narrow' && stored.kind === 'unsigned' && stored.bytes === narrow.bytes;
}

/** The type of an array's elements, or the narrow float that the `dtype` option says its bits hold. */
export function typeOfArray(where: string, name: string, value: unknown, dtype: unknown): ElementType {
  // The fast case, for the commonest classes. It is kept small so that V8 inlines this function.
  if (ArrayBuffer.isView(value) && dtype === undefined) {
    const { constructor } = value;
    const array = value as TypedArray;
    const type =
      constructor === Float32Array
        ? F32
        : constructor === Float64Array
          ? F64
          : constructor === Int32Array
            ? I32
            : undefined;
    if (type !== undefined && array[0] !== undefined && !isInFreedMemory(array)) return type;
  }
  return typeOfAny(where, name, value, dtype);
}

function typeOfAny(where: string, name: string, value: unknown, dtype: unknown): ElementType {
  const isView = ArrayBuffer.isView(value);
  const type = isView ? (BY_CLASS.get(value.constructor) ?? typeOfNewClass(value as TypedArray)) : undefined;
  if (type === undefined) return typeOfRegion(where, name, value, dtype);
  if (lengthOf(value as TypedArray) === 0) checkAttached(where, name, value as TypedArray);
  if (isFreed(value as TypedArray))
    throw invalid(`${where}: \`${name}\` has been freed, or is part of an array that has.`);
  return dtype === undefined || dtype === type.name ? type : reinterpret(where, name, type, dtype);
}

function typeOfRegion(where: string, name: string, value: unknown, dtype: unknown): ElementType {
  if (!(value instanceof Region)) throw notAnArray(where, name, value);
  if (dtype === undefined || dtype === value.type.name) return value.type;
  throw invalid(`${where}: \`${name}\` is a DeviceBuffer of ${value.type.name}, but \`dtype\` is ${show(dtype)}.`);
}

function reinterpret(where: string, name: string, stored: ElementType, dtype: unknown): ElementType {
  const wanted = checkDType(where, dtype);
  if (holdsBitsOf(stored, wanted)) return wanted;
  throw invalid(
    `${where}: \`${name}\` holds ${stored.name}, but \`dtype\` is ${wanted.name}. ` +
      '`dtype` converts nothing: it names the narrow float whose bits a Uint8Array or Uint16Array holds.',
  );
}

/** A detached array looks empty, and would otherwise pass for a collective of no elements. */
export function checkAttached(where: string, name: string, array: TypedArray): void {
  try {
    // `keys` throws on a detached array. So does `at`, but V8 may inline that one and drop its check.
    array.keys();
  } catch (cause) {
    throw invalid(`${where}: the memory of \`${name}\` is gone: its ArrayBuffer was transferred or shrunk.`, cause);
  }
}

export function changedWhilePending(): TuttiError {
  return invalid('one of its buffers was transferred or resized while it was pending.');
}

/** Typed arrays ignore access to memory that is gone, so without this an operation would quietly move nothing. */
export function checkUnchanged(array: TypedArray, length: number): void {
  if (lengthOf(array) !== length) throw changedWhilePending();
}

/** A view of an array's bytes. The array must be under 4 GiB; `bytes.ts` serves longer ones. */
export function bytesOf(array: TypedArray): Uint8Array {
  return array.length === 0 ? NO_BYTES : new Uint8Array(array.buffer, array.byteOffset, array.byteLength);
}

/** The same bytes in the class of `type`. */
export function viewAs(type: ElementType, { buffer, byteOffset, byteLength }: TypedArray): TypedArray {
  return new type.Array(buffer, byteOffset, byteLength / type.bytes);
}

/** The class in which the user sees elements of `type` that came from `like`. */
export function classFor(type: ElementType, like: Elements | undefined): ArrayClass {
  const tag = (like as TypedArray | undefined)?.[Symbol.toStringTag] as string | undefined;
  const keeps = tag === 'Float16Array' || tag === 'Uint8ClampedArray';
  return keeps ? (globalThis as unknown as Record<string, ArrayClass>)[tag] : type.Array;
}

export function newArray(where: string, type: ElementType, length: number, like?: Elements): TypedArray {
  try {
    return new (classFor(type, like))(length);
  } catch (cause) {
    throw new TuttiError('ERR_OUT_OF_MEMORY', `${where}: an array of ${length} ${type.name} cannot be made.`, {
      cause,
    });
  }
}

export function overlap(a: Bytes, b: Bytes): boolean {
  const gap = byteOffsetOf(b) - byteOffsetOf(a);
  const first = byteLengthOf(a);
  const second = byteLengthOf(b);
  return (gap >= 0 ? gap < first : -gap < second) && first > 0 && second > 0 && bufferOf(a) === bufferOf(b);
}
