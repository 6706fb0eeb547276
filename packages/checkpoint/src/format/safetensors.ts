/** The header of a safetensors file: its length as a little-endian u64, and then JSON that says where each tensor lies after it. */
import type { DType } from '@tutti/core';
import { countOf, widthOf } from '../cells.js';
import { Problem } from '../problem.js';

export interface Tensor {
  readonly name: string;
  readonly dtype: DType;
  readonly shape: readonly number[];
}

/** The key of a header that names no tensor. */
export const METADATA = '__metadata__';
/** The reference reader refuses a longer header. */
const MAX_HEADER_BYTES = 100_000_000;
const LENGTH_BYTES = 8;

const nameOf = (dtype: DType): string => dtype.toUpperCase().replace('F8', 'F8_');

/** The format allows no gaps, so each tensor is aligned only if the widest come first. */
export const inFileOrder = <T extends Tensor>(tensors: readonly T[]): T[] =>
  tensors.toSorted((a, b) => widthOf(b.dtype) - widthOf(a.dtype));

/** The header for tensors that follow it in this order, where each starts in the file, and the file's length. */
export function layOut(tensors: readonly Tensor[]): { header: Uint8Array; offsets: number[]; bytes: number } {
  const starts = [0];
  const entries = tensors.map(({ name, dtype, shape }, i) => {
    starts.push(starts[i] + countOf({ shape }) * widthOf(dtype));
    return [name, { dtype: nameOf(dtype), shape, data_offsets: [starts[i], starts[i + 1]] }] as const;
  });
  const text = JSON.stringify(Object.fromEntries(entries));
  const length = Math.ceil(Buffer.byteLength(text) / 8) * 8;
  if (length > MAX_HEADER_BYTES)
    throw new Problem(`${tensors.length} arrays are too many for one safetensors file. Join them into longer ones.`);
  const header = Buffer.alloc(LENGTH_BYTES + length, ' ');
  header.writeBigUInt64LE(BigInt(length));
  header.write(text, LENGTH_BYTES);
  const offsets = starts.map((start) => header.length + start);
  return { header, offsets, bytes: offsets[tensors.length] };
}
