/** XXH64, with a seed of 0, as 16 hexadecimal digits. It runs at about the speed of a copy, which CRC-32 and SHA-2 do not. */
import { TuttiError } from '@tutti/core';
import xxhash, { type XXHashAPI } from 'xxhash-wasm';
import { bytesIn, countOf, pack, type Box, type Stored } from '../cells.js';

/** Each part of an array has a checksum for every block of this many bytes, so a reader can check just what it reads. */
export const BLOCK_BYTES = 2 ** 20;
/** The hasher copies its input, and a piece of this size stays in the processor's cache meanwhile. */
const PIECE_BYTES = 2 ** 16;

let hasher: XXHashAPI | undefined;

/** `checksumOf` works once this has resolved, a moment after the import. A top-level await would break `require`. */
export const checksumsLoaded: Promise<void> = xxhash().then(
  (loaded) => {
    hasher = loaded;
  },
  (cause: unknown) => {
    const message =
      'the WebAssembly that checksums a checkpoint cannot get its memory. Under a limit on address space, start Node with --disable-wasm-trap-handler.';
    throw new TuttiError('ERR_OUT_OF_MEMORY', message, { cause });
  },
);
// The error is for the calls that need checksums, and must not end a program that only imports the package.
checksumsLoaded.catch(() => undefined);

export const canChecksum = (): boolean => hasher !== undefined;

export function checksumOf(data: Uint8Array | string): string {
  const bytes = typeof data === 'string' ? Buffer.from(data) : data;
  const state = hasher!.create64();
  for (let at = 0; at < bytes.length; at += PIECE_BYTES) state.update(bytes.subarray(at, at + PIECE_BYTES));
  return state.digest().toString(16).padStart(16, '0');
}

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
