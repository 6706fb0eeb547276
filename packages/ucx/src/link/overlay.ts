/**
 * Lays shared pages under a WebAssembly memory, by `mremap`. No runtime promises that a memory stays where it is and is
 * read only there, so the result is checked. Where the check fails, the ranks keep heaps of their own.
 */
import { randomBytes } from 'node:crypto';
import { getSystemErrorName } from 'node:util';
import { native } from '../ucp/native.js';

const MARK_BYTES = 16;

export function overlay(memory: WebAssembly.Memory, address: bigint, rank: number): void {
  const { buffer } = memory;
  native().measure(new Uint8Array(buffer, 0, 1));
  const error = native().overlay(native().measured[0], address, buffer.byteLength);
  if (error !== 0) throw new Error(`mremap failed with ${getSystemErrorName(-error)}`);
  // A heap's last page is unused, and has room for a mark of each rank's.
  const [at, mark] = [buffer.byteLength - MARK_BYTES * (rank + 1), randomBytes(MARK_BYTES)];
  new Uint8Array(buffer, at, MARK_BYTES).set(mark);
  if (!mark.equals(new Uint8Array(native().read(address + BigInt(at), MARK_BYTES))))
    throw new Error('this runtime does not keep a WebAssembly memory where it can be shared');
}
