/** Copies between the heap and plain arrays, which WebAssembly cannot reach. */
import type { TypedArray } from '@tutti/core';
import { copyBytes } from '@tutti/core/backend';
import { GETTERS } from '@tutti/core/internal';

const { buffer: bufferOf, byteOffset: byteOffsetOf } = GETTERS;

type View = new (buffer: ArrayBufferLike, address: number, length: number) => Numbers;
type Numbers = Float32Array | Float64Array | Int32Array | Uint32Array;

/** Up to this many bytes, a loop copies faster than a call of `set`. */
const LOOP_BYTES = 64;
/** Up to this many bytes, `set` gains more by needing fewer views than it loses by moving a word at a time. */
const SET_BYTES = 1024;

/** Whether `set` is the best copy. On shared memory it moves single bytes unless both sides are aligned to a word. */
const suitsSet = (array: TypedArray, length: number): boolean =>
  array.length === length && byteOffsetOf.call(array) % 8 === 0;

/** Unlike `subarray`, this throws where the memory is gone. */
const bytesAt = (array: TypedArray, offset: number, bytes: number): Uint8Array =>
  new Uint8Array(bufferOf.call(array), byteOffsetOf.call(array) + offset, bytes);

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

  /**
   * Returns a view of the heap in the array's own class. V8 keeps a loop fast for four classes, and these are the
   * commonest.
   */
  private heapAs({ constructor }: TypedArray): Numbers | undefined {
    if (constructor === Float32Array) return this.f32;
    if (constructor === Float64Array) return this.f64;
    if (constructor === Int32Array) return this.i32;
    return constructor === Uint32Array ? this.u32 : undefined;
  }

  copyIn(address: number, array: TypedArray, offset: number, bytes: number): void {
    const heap = offset === 0 && bytes <= SET_BYTES ? this.heapAs(array) : undefined;
    if (heap !== undefined) {
      const shift = heap === this.f64 ? 3 : 2;
      if (bytes <= LOOP_BYTES && copyElements(heap, address >>> shift, array as Numbers, 0, bytes >> shift)) return;
      if (suitsSet(array, bytes >> shift)) return heap.set(array as Numbers, address >>> shift);
    }
    copyBytes(new Uint8Array(this.buffer, address, bytes), bytesAt(array, offset, bytes));
  }

  copyOut(address: number, array: TypedArray, offset: number, bytes: number): void {
    const heap = offset === 0 && bytes <= SET_BYTES ? this.heapAs(array) : undefined;
    if (heap !== undefined) {
      const shift = heap === this.f64 ? 3 : 2;
      const length = bytes >> shift;
      if (bytes <= LOOP_BYTES && copyElements(array as Numbers, 0, heap, address >>> shift, length)) return;
      if (suitsSet(array, length))
        return (array as Numbers).set(new (heap.constructor as View)(this.buffer, address, length));
    }
    copyBytes(bytesAt(array, offset, bytes), new Uint8Array(this.buffer, address, bytes));
  }
}
