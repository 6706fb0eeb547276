/** A long eager transfer that arrives ahead of its receive. */
import { copyBytes } from '@tutti/core/backend';

/** Buffers are kept for later parts, since a new one costs a page fault for each 4 KiB. */
const spares: Uint8Array[] = [];
const MOST_SPARES = 8;

function take(length: number): Uint8Array {
  const index = spares.findLastIndex(({ buffer }) => length <= buffer.byteLength && buffer.byteLength <= 2 * length);
  // Lengths often differ a little from one call to the next.
  const buffer = index < 0 ? new ArrayBuffer(2 ** Math.ceil(Math.log2(length))) : spares.splice(index, 1)[0].buffer;
  return new Uint8Array(buffer, 0, length);
}

export class EarlyTransfer {
  readonly parts: Uint8Array[] = [];
  length = 0;
  isCommitted = false;

  /** Returns where its next part goes. */
  add(length: number): Uint8Array {
    this.length += length;
    this.parts.push(take(length));
    return this.parts.at(-1)!;
  }

  copyTo(target: Uint8Array): void {
    this.parts.reduce((at, part) => (copyBytes(target.subarray(at, at + part.length), part), at + part.length), 0);
  }

  release(): void {
    spares.push(...this.parts.splice(0));
    spares.splice(0, spares.length - MOST_SPARES);
  }
}
