/** The bytes of arrays of any length. Node 20 has no view of more than 2^32 elements, so a longer array's come in pieces. */
import { platform } from '#platform';
import type { TypedArray } from './dtypes.js';

const PIECE_BYTES = 2 ** 30;

/** Unlike `subarray`, this throws where the buffer has been shrunk or transferred. */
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

/** Copies the first `bytes` of one array to another that does not overlap it. */
export function copyArray(target: TypedArray, source: TypedArray, bytes = source.byteLength): void {
  for (let at = 0; at < bytes; at += PIECE_BYTES) {
    const count = Math.min(bytes - at, PIECE_BYTES);
    platform.copy(bytesAt(target, at, count), bytesAt(source, at, count));
  }
}
