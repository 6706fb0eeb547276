/** The class of a typed array or DataView as a name, by which it travels inside an object. */
import { BF16Bits, F16Bits, F8E4M3Bits, F8E5M2Bits } from './bits-arrays.js';

interface ViewClass {
  new (buffer: ArrayBufferLike, byteOffset: number, length?: number): ArrayBufferView;
  readonly BYTES_PER_ELEMENT?: number;
}

const BITS: Record<string, ViewClass> = { F16Bits, BF16Bits, F8E4M3Bits, F8E5M2Bits };
const STANDARD = /^(DataView|(Big)?(Int|Uint|Float)\d+(Clamped)?Array)$/;

/** The name by which `viewNamed` makes a view of the same class. */
export function nameOfView(view: ArrayBufferView): string {
  return Object.keys(BITS).find((name) => view instanceof BITS[name]) ?? (view as Uint8Array)[Symbol.toStringTag];
}

/** Without `bytes`, the view follows the length of a resizable buffer. */
export function viewNamed(name: string, buffer: ArrayBufferLike, offset: number, bytes?: number): ArrayBufferView {
  const Class = STANDARD.test(name) ? (globalThis as unknown as typeof BITS)[name] : BITS[name];
  if (Class === undefined) throw new Error(`this runtime has no ${name}.`);
  return new Class(buffer, offset, bytes && bytes / (Class.BYTES_PER_ELEMENT ?? 1));
}
