/**
 * Maps a file's pages under a WebAssembly memory. No runtime promises that a memory stays where it is and is read only
 * there, so the result is checked.
 */
import { randomBytes } from 'node:crypto';
import { readSync } from 'node:fs';
import { checked, type Addon } from './addon.js';

const MARK_BYTES = 16;

/** `localRank` is this process's index among those that share the file. */
export function mapUnder(addon: Addon, buffer: ArrayBufferLike, file: number, localRank: number): void {
  checked('mmap', addon.map(new Uint8Array(buffer, 0, 1), buffer.byteLength, file));
  // A heap's last page is unused, and has room for a test mark from each process.
  const at = buffer.byteLength - MARK_BYTES * (localRank + 1);
  const [mark, found] = [randomBytes(MARK_BYTES), Buffer.alloc(MARK_BYTES)];
  new Uint8Array(buffer, at, MARK_BYTES).set(mark);
  readSync(file, found, 0, MARK_BYTES, at);
  if (!mark.equals(found)) throw new Error('this runtime does not keep a WebAssembly memory where it can be shared');
}
