/** Scratch that a composed call passes to the calls that it is made of. */
import { newArray, NO_BYTES } from './arrays.js';
import { TYPES } from './dtypes.js';
import { markAllocated } from './freed.js';

/** The part of a link's `HostMemory` that serves Tutti itself. */
interface Lender {
  borrow(bytes: number): Uint8Array;
  giveBack(block: Uint8Array): void;
}

/**
 * A block that grows to the longest length that `take` is asked for. It is in the link's fastest memory if that has
 * room.
 */
export class Scratch {
  private block: Uint8Array = NO_BYTES;
  private isBorrowed = false;

  /** `growth` leaves room for later requests that are a little longer. */
  constructor(
    private readonly where: string,
    private readonly memory: Lender,
    private readonly growth = 1,
  ) {}

  take(bytes: number): Uint8Array {
    if (bytes > this.block.length) {
      this.release();
      const roomy = Math.ceil(this.growth * bytes);
      try {
        this.block = this.memory.borrow(roomy);
        this.isBorrowed = true;
      } catch {
        this.block = newArray(this.where, TYPES.u8, roomy) as Uint8Array;
      }
      // The block may lie where the user has freed an array, and the inner calls would then refuse it.
      markAllocated(this.block);
    }
    return bytes === this.block.length ? this.block : this.block.subarray(0, bytes);
  }

  release(): void {
    if (this.isBorrowed) this.memory.giveBack(this.block);
    this.block = NO_BYTES;
    this.isBorrowed = false;
  }
}
