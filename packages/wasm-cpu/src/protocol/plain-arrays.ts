/** Copies between the heap and plain arrays, which WebAssembly cannot reach. */
import type { TypedArray } from '@tutti/core';
import { copyBytes } from '@tutti/core/backend';

type Numbers = Float32Array | Float64Array | Int32Array | Uint32Array;

/** Up to this many bytes, a loop is over before `set` has started. */
const LOOP_BYTES = 64;

/** Returns false at a NaN, whose bits a number would not keep, and at memory that is gone. */
function copyElements(target: Numbers, to: number, source: Numbers, from: number, length: number): boolean {
  for (let i = 0; i < length; i++) {
    const value = source[from + i];
    if (!(value >= -Infinity)) return false;
    target[to + i] = value;
  }
  return true;
}

export class PlainArrays {
  private readonly f32: Float32Array;
  private readonly f64: Float64Array;
  private readonly i32: Int32Array;
  private readonly u32: Uint32Array;

  constructor(private readonly buffer: ArrayBufferLike) {
    this.f32 = new Float32Array(buffer);
    this.f64 = new Float64Array(buffer);
    this.i32 = new Int32Array(buffer);
    this.u32 = new Uint32Array(buffer);
  }

  /** The heap in the array's own class. V8 keeps a loop fast for four classes, and these are the commonest. */
  private heapAs({ constructor }: TypedArray): Numbers | undefined {
    if (constructor === Float32Array) return this.f32;
    if (constructor === Float64Array) return this.f64;
    return constructor === Int32Array ? this.i32 : constructor === Uint32Array ? this.u32 : undefined;
  }

  copyIn(address: number, array: TypedArray, offset: number, bytes: number): void {
    const heap = offset === 0 && bytes <= LOOP_BYTES ? this.heapAs(array) : undefined;
    const shift = heap === this.f64 ? 3 : 2;
    if (heap !== undefined && copyElements(heap, address >>> shift, array as Numbers, 0, bytes >> shift)) return;
    copyBytes(
      new Uint8Array(this.buffer, address, bytes),
      new Uint8Array(array.buffer, array.byteOffset + offset, bytes),
    );
  }

  copyOut(address: number, array: TypedArray, offset: number, bytes: number): void {
    const heap = offset === 0 && bytes <= LOOP_BYTES ? this.heapAs(array) : undefined;
    const shift = heap === this.f64 ? 3 : 2;
    if (heap !== undefined && copyElements(array as Numbers, 0, heap, address >>> shift, bytes >> shift)) return;
    copyBytes(
      new Uint8Array(array.buffer, array.byteOffset + offset, bytes),
      new Uint8Array(this.buffer, address, bytes),
    );
  }
}
