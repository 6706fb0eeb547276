import { COMPARED_WORDS, type Statement } from '../../backend/engine.js';
import { bytesOf } from '../../data/arrays.js';
import { isInteger, type ElementType } from '../../data/dtypes.js';

/** The 8 bytes of a descriptor that hold a rank's `preMulSum` scalar. */
export function scalarOf({ descriptor }: Statement): Uint8Array {
  return bytesOf(descriptor.subarray(COMPARED_WORDS));
}

/** The table of scalars that a fold takes. A source without one is multiplied by 1, which changes no bit. */
export function scalesFor(type: ElementType, scalars: readonly (Uint8Array | undefined)[]): Uint8Array {
  const FloatArray = type.name === 'f64' ? Float64Array : Float32Array;
  const one = bytesOf((isInteger(type) ? Int32Array : FloatArray).of(1));
  const table = new Uint8Array(8 * scalars.length);
  scalars.forEach((scalar, k) => table.set(scalar ?? one, 8 * k));
  return table;
}
