/** Which rank holds which element of an array. */

export const LAYOUTS = ['block', 'cyclic'] as const;

/** The keys of a longer array have 64 bits. */
const MAX_SHORT_KEYS = 2 ** 31;

export class Layout {
  /** Whether keys have 64 bits, and not 32. */
  readonly isLong: boolean;
  /** An index divided by this gives its owner in the block layout, and its offset in the cyclic one. */
  readonly divisor: number;
  /**
   * `multiplier` and `shift` turn the division of a 32-bit key into a multiplication. `multiplier` is 0 for 64-bit
   * keys.
   */
  readonly multiplier: number;
  readonly shift: number;

  constructor(
    readonly length: number,
    readonly size: number,
    readonly isCyclic: boolean,
  ) {
    this.isLong = length > MAX_SHORT_KEYS;
    this.divisor = isCyclic ? size : Math.max(1, Math.ceil(length / size));
    this.shift = 31 + (32 - Math.clz32(this.divisor - 1));
    this.multiplier = this.isLong ? 0 : Number((1n << BigInt(this.shift)) / BigInt(this.divisor)) + 1;
  }

  lengthOf(rank: number): number {
    const { length, divisor } = this;
    return Math.max(
      0,
      this.isCyclic ? Math.ceil((length - rank) / divisor) : Math.min(divisor, length - rank * divisor),
    );
  }

  ownerOf(index: number): number {
    return this.isCyclic ? index % this.divisor : Math.floor(index / this.divisor);
  }

  indexOf(rank: number, offset: number): number {
    return this.isCyclic ? offset * this.divisor + rank : rank * this.divisor + offset;
  }
}
