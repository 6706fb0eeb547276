/** Conversion between numbers and the floats under 32 bits. */
import { checkChoice } from '../checks.js';
import { invalid } from '../errors.js';
import { show } from '../wording.js';
import { bytesOf, checkAttached, newArray, typeOfArray } from './arrays.js';
import { TYPES, type ArrayOf, type NarrowDType, type NativeF16, type TypedArray } from './dtypes.js';
import { notAnArray } from './not-an-array.js';

interface Format {
  readonly mantissaBits: number;
  /** The exponent of the smallest normal number. */
  readonly leastExponent: number;
  readonly sign: number;
  /** The codes of the largest finite value, and of what a larger finite value and an infinity become. */
  readonly largest: number;
  readonly overflow: number;
  readonly infinity: number;
}

const FORMATS: Record<NarrowDType, Format> = {
  f16: { mantissaBits: 10, leastExponent: -14, sign: 0x8000, largest: 0x7bff, overflow: 0x7c00, infinity: 0x7c00 },
  bf16: { mantissaBits: 7, leastExponent: -126, sign: 0x8000, largest: 0x7f7f, overflow: 0x7f80, infinity: 0x7f80 },
  f8e4m3: { mantissaBits: 3, leastExponent: -6, sign: 0x80, largest: 0x7e, overflow: 0x7e, infinity: 0x7e },
  f8e5m2: { mantissaBits: 2, leastExponent: -14, sign: 0x80, largest: 0x7b, overflow: 0x7b, infinity: 0x7c },
};
const NAMES = Object.keys(FORMATS) as NarrowDType[];

const double = new DataView(new ArrayBuffer(8));
const POWERS = Float64Array.from({ length: 320 }, (_, i) => 2 ** (i - 160));
const power = (exponent: number): number => POWERS[exponent + 160];

/** Rounds straight from f64, because converting to f32 first would round twice. */
function toBits(format: Format, value: number): number {
  if (value !== value) return format.sign - 1;
  double.setFloat64(0, value);
  const top = double.getUint16(0);
  const sign = top & 0x8000 ? format.sign : 0;
  const exponent = Math.max(((top >> 4) & 0x7ff) - 1023, format.leastExponent);
  if (exponent > 127) return sign | (Number.isFinite(value) ? format.overflow : format.infinity);
  // A double of 2^52 or more has no fraction, so adding that and taking it off again rounds to nearest even.
  const significand = Math.abs(value) * power(format.mantissaBits - exponent) + 2 ** 52 - 2 ** 52;
  const code = ((exponent - format.leastExponent) << format.mantissaBits) + significand;
  return sign | (code > format.largest ? format.overflow : code);
}

function fromBits(format: Format, bits: number): number {
  const code = bits & (format.sign - 1);
  const binade = Math.max((code >> format.mantissaBits) - 1, 0);
  let value = (code - (binade << format.mantissaBits)) * power(binade + format.leastExponent - format.mantissaBits);
  if (code > format.largest) value = code === format.infinity ? Infinity : NaN;
  return bits & format.sign ? -value : value;
}

function lengthOfNumbers(numbers: ArrayLike<number>): number {
  const isTyped = ArrayBuffer.isView(numbers) && !(numbers instanceof DataView);
  if (isTyped) checkAttached('encode', 'numbers', numbers as unknown as TypedArray);
  try {
    if (typeof numbers === 'object' && Number.isInteger(numbers?.length) && numbers.length >= 0) return numbers.length;
  } catch {
    // A typed array's getters refuse a Proxy of it.
    throw notAnArray('encode', 'numbers', numbers);
  }
  throw invalid(`encode: \`numbers\` must be an array of numbers, but is ${show(numbers)}.`);
}

/**
 * Converts numbers to a new array of narrow floats, rounding to nearest even. A finite value that is too large for an
 * 8-bit float becomes its largest value.
 */
export function encode<D extends NarrowDType>(dtype: D, numbers: ArrayLike<number>): ArrayOf[D] {
  const format = FORMATS[checkChoice('encode', 'dtype', dtype, NAMES)];
  const length = lengthOfNumbers(numbers);
  if ('dtype' in numbers) throw invalid('encode: `numbers` holds bits, not numbers. Decode it first.');
  const bits = newArray('encode', TYPES[dtype], length) as ArrayOf[D];
  for (let i = 0; i < bits.length; i++) {
    const value = numbers[i];
    if (typeof value !== 'number') throw invalid(`encode: \`numbers[${i}]\` must be a number, but is ${show(value)}.`);
    bits[i] = toBits(format, value);
  }
  return bits;
}

/** Converts narrow floats to a new `Float32Array`, which holds each of them exactly. */
export function decode(dtype: NarrowDType, bits: Uint8Array | Uint16Array | NativeF16): Float32Array<ArrayBuffer> {
  const format = FORMATS[checkChoice('decode', 'dtype', dtype, NAMES)];
  const type = typeOfArray('decode', 'bits', bits, dtype);
  const codes = type.bytes === 1 ? bytesOf(bits) : new Uint16Array(bits.buffer, bits.byteOffset, bits.length);
  const numbers = new Float32Array(codes.length);
  for (let i = 0; i < codes.length; i++) numbers[i] = fromBits(format, codes[i]);
  return numbers;
}
