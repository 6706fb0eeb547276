/**
 * Reaches the bytes of arrays of any length. Node 20 has no view of more than 2^32 elements, so a longer array is
 * handled in pieces.
 */
import { platform } from '#platform';
import type { TypedArray } from './dtypes.js';

const PIECE_BYTES = 2 ** 30;

/** A view of some of an array's bytes. Unlike `subarray`, it throws if the buffer has been shrunk or transferred. */
export function bytesAt(array: TypedArray, offset: number, bytes: number): Uint8Array {
  return new Uint8Array(array.buffer, array.byteOffset + offset, bytes);
}

/** The first `bytes` of an array, in one view or more. */
export function piecesOf(array: TypedArray, bytes = array.byteLength): Uint8Array[] {
  const pieces = [bytesAt(array, 0, Math.min(bytes, PIECE_BYTES))];
  for (let at = PIECE_BYTES; at < bytes; at += PIECE_BYTES)
    pieces.push(bytesAt(array, at, Math.min(bytes - at, PIECE_BYTES)));
  return pieces;
}

/** Cuts bytes into consecutive views of the given lengths. */
export function splitByCounts(bytes: Uint8Array, counts: readonly number[]): Uint8Array[] {
  let end = 0;
  return counts.map((count) => {
    end += count;
    return bytes.subarray(end - count, end);
  });
}

/** Copies the first `bytes` of one array to another that does not overlap it. */
export function copyArray(target: TypedArray, source: TypedArray, bytes = source.byteLength): void {
  for (let at = 0; at < bytes; at += PIECE_BYTES) {
    const count = Math.min(bytes - at, PIECE_BYTES);
    platform.copy(bytesAt(target, at, count), bytesAt(source, at, count));
  }
}
