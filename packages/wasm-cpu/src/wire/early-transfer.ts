/** A transfer that does not go straight into its receive: a long eager one that has come early, or a lent one. */
import { copyBytes } from '@tutti/core/backend';
import type { Loan } from './lender.js';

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
  /** Set if the transfer was lent, in which case its bytes are still in the sender's buffer. */
  loan: Loan | undefined;

  static lent(loan: Loan): EarlyTransfer {
    return Object.assign(new EarlyTransfer(), { loan, length: loan.bytes.length, isCommitted: true });
  }

  /** Makes room for the transfer's next part, and returns that room. */
  add(length: number): Uint8Array {
    this.length += length;
    this.parts.push(take(length));
    return this.parts.at(-1)!;
  }

  copyTo(target: Uint8Array): void {
    if (this.loan !== undefined) copyBytes(target, this.loan.bytes);
    let at = 0;
    for (const part of this.parts) {
      copyBytes(target.subarray(at, at + part.length), part);
      at += part.length;
    }
  }

  release(): void {
    spares.push(...this.parts.splice(0));
    spares.splice(0, spares.length - MOST_SPARES);
  }
}
