/** Views and scratch arrays. */
import { TuttiError, type TypedArray } from '@tutti/core';
import { copyBytes } from '@tutti/core/backend';
import type { Floats } from './compressor.js';

/** The most elements that one view of bytes covers, as Node 20 has no view of more than 2^32 bytes. */
const PIECE = 2 ** 27;

export function bytesOf(array: TypedArray, from = 0, count = array.length - from): Uint8Array {
  const width = array.BYTES_PER_ELEMENT;
  return new Uint8Array(array.buffer, array.byteOffset + from * width, count * width);
}

/** Copies by `set`, which has the least overhead, unless either side is shared memory, where `set` is slow. */
export function copyOver(target: Uint8Array, source: Uint8Array): void {
  if (target.buffer instanceof ArrayBuffer && source.buffer instanceof ArrayBuffer) target.set(source);
  else copyBytes(target, source);
}

export function copy(target: TypedArray, source: TypedArray): void {
  for (let from = 0; from < source.length; from += PIECE) {
    const count = Math.min(PIECE, source.length - from);
    copyOver(bytesOf(target, from, count), bytesOf(source, from, count));
  }
}

/** Zeroes an array through a view of bytes, as filling bytes is a `memset` and filling floats is not. */
export function clear<T extends TypedArray>(array: T): T {
  for (let from = 0; from < array.length; from += PIECE)
    bytesOf(array, from, Math.min(PIECE, array.length - from)).fill(0);
  return array;
}

/** The first `length` floats of `width` bytes in `bytes`. */
export function floatsIn(bytes: Uint8Array, width: number, length = bytes.length / width): Floats {
  const { buffer, byteOffset } = bytes;
  return width === 8 ? new Float64Array(buffer, byteOffset, length) : new Float32Array(buffer, byteOffset, length);
}

export function roundUp(value: number, multiple: number): number {
  return Math.ceil(value / multiple) * multiple;
}

export function orOutOfMemory<T>(bytes: number, make: () => T): T {
  try {
    return make();
  } catch (cause) {
    throw new TuttiError('ERR_OUT_OF_MEMORY', `compression needs ${bytes} bytes of scratch memory.`, { cause });
  }
}

const MIN_SPARE_BYTES = 32 * 1024;
const MAX_SPARES = 16;
/**
 * Scratch buffers of earlier calls, for reuse until the collector takes them. Touching fresh pages costs more than
 * compressing does.
 */
let spares: WeakRef<ArrayBuffer>[] = [];

function takeSpare(bytes: number): ArrayBuffer | undefined {
  const buffers = spares.map((spare) => spare.deref());
  const [best] = buffers
    .filter((buffer): buffer is ArrayBuffer => buffer !== undefined && buffer.byteLength >= bytes)
    .sort((a, b) => a.byteLength - b.byteLength);
  spares = spares.filter((_, i) => buffers[i] !== undefined && buffers[i] !== best);
  return best;
}

/** The memory of one call. */
export class Scratch {
  private readonly taken: ArrayBuffer[] = [];

  /** Scratch memory, which is not zeroed. */
  take(bytes: number): Uint8Array {
    if (bytes < MIN_SPARE_BYTES) return new Uint8Array(bytes);
    const buffer = takeSpare(bytes) ?? orOutOfMemory(bytes, () => new ArrayBuffer(bytes));
    this.taken.push(buffer);
    return new Uint8Array(buffer, 0, bytes);
  }

  release(): void {
    spares = [...this.taken.splice(0).map((buffer) => new WeakRef(buffer)), ...spares].slice(0, MAX_SPARES);
  }
}
