/**
 * Holds updates back in a bin for each stretch of a large array, and applies a bin when it is full (propagation blocking:
 * Beamer, Asanović and Patterson, 2017). A line of the array is then fetched once for several updates, and not for each.
 * The updates of one cell keep their order.
 */
import { TYPES } from '../../data/dtypes.js';
import { TILE_LENGTH } from '../../windows/workspace.js';
import type { ArrayInfo, TileMover } from './mover.js';

export const LINE_BYTES = 64;
export const BINS_BYTES = 16 * 2 ** 20;
/**
 * There are at most 2^BIN_BITS bins, and over half that many. The end of every bin must stay in the first-level cache.
 */
const BIN_BITS = 9;
const FILLS_BYTES = 4 << BIN_BITS;

export class Bins {
  private readonly shift: number;
  private readonly capacity: number;
  private readonly fills: Uint32Array;
  private readonly keysAt: number;
  private readonly operandsAt: number;

  /**
   * `step` is the size of an operand, or 0 if all keys share one. `apply` is given the addresses of a bin's keys and
   * operands.
   */
  constructor(
    private readonly array: ArrayInfo,
    private readonly mover: TileMover,
    block: Uint8Array,
    private readonly step: number,
    private readonly apply: (keys: number, operands: number, count: number) => void,
  ) {
    const last = array.layout.length - 1;
    this.shift = 32 - Math.clz32(last) - BIN_BITS;
    const count = (last >>> this.shift) + 1;
    // An odd number of lines keeps the bins' ends in different sets of the cache.
    this.capacity = ((Math.min(TILE_LENGTH, (block.length - FILLS_BYTES) / (4 + step) / count) - 16) & ~31) | 16;
    this.fills = new Uint32Array(block.buffer, block.byteOffset, count).fill(0);
    this.keysAt = block.byteOffset + FILLS_BYTES;
    this.operandsAt = this.keysAt + 4 * count * this.capacity;
  }

  /** Adds a tile of updates. `keys` must be the address of the scratch's `keys`. */
  add(keys: number, operands: number, count: number): void {
    const { step, shift, capacity, fills, keysAt, operandsAt } = this;
    const { space } = this.array;
    const listed = space.keys.as(TYPES.u32) as Uint32Array;
    for (let taken = 0; taken < count;) {
      const from = keys + 4 * taken;
      const own = operands + step * taken;
      taken += space.kernels.fillBins(
        from,
        count - taken,
        own,
        step,
        shift,
        capacity,
        fills.byteOffset,
        keysAt,
        operandsAt,
      );
      const bin = listed[taken - 1] >>> shift;
      if (fills[bin] === capacity) this.empty(bin);
    }
  }

  /** Each rank starts at another bin, so that they do not contend for the same lines. */
  emptyAll(): void {
    const { length } = this.fills;
    const first = Math.floor((length * this.array.context.rank) / this.array.layout.size);
    for (let i = 0; i < length; i++) this.empty((first + i) % length);
  }

  /** If most lines of a bin's stretch are needed, reads them in order, which is several times faster than at random. */
  private readAhead(bin: number): void {
    const { layout, space, type } = this.array;
    const first = bin << this.shift;
    const stride = LINE_BYTES / type.bytes;
    const lines = Math.ceil(Math.min(1 << this.shift, layout.length - first) / stride);
    if (layout.isCyclic || this.fills[bin] < lines) return;
    space.kernels.countUp(first, lines, stride, space.positions.at);
    this.mover.move('get', space.positions.at, lines, 0, 0, space.results.as(type));
  }

  private empty(bin: number): void {
    const start = bin * this.capacity;
    this.readAhead(bin);
    this.apply(this.keysAt + 4 * start, this.operandsAt + this.step * start, this.fills[bin]);
    this.fills[bin] = 0;
  }
}
