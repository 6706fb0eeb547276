/** XXH64, with a seed of 0, as 16 hexadecimal digits. It is faster than a copy, and native code needs none, as WebAssembly would. */
import { xxh64 } from '@node-rs/xxhash';
import { bytesIn, countOf, pack, type Box, type Stored } from '../cells.js';

/** Each part of an array has a checksum for every block of this many bytes, so a reader can check just what it reads. */
export const BLOCK_BYTES = 2 ** 20;

export const checksumOf = (data: Uint8Array | string): string => xxh64(data).toString(16).padStart(16, '0');

/** The blocks of a part, as the number of each one's first cell and of the cell after its last. */
export function blocksOf(box: Pick<Box, 'shape'>, width: number): [from: number, to: number][] {
  const [count, cells] = [countOf(box), BLOCK_BYTES / width];
  return Array.from({ length: Math.ceil(count / cells) }, (_, i) => [i * cells, Math.min((i + 1) * cells, count)]);
}

export function checksumsOf(stored: Stored): string[] {
  let staging: Uint8Array | undefined;
  return blocksOf(stored, stored.width).map(([from, to]) => {
    const bytes = bytesIn(stored, from, to);
    if (bytes !== undefined) return checksumOf(bytes);
    staging ??= new Uint8Array(BLOCK_BYTES);
    return checksumOf(pack(stored, from, to, staging));
  });
}
