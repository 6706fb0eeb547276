/**
 * Turns the caller's data and residual into the `values` and `result` that a compressor works on, and writes them back.
 */
import type { NarrowDType, TypedArray } from '@tutti/core';
import type { Floats } from '../compressor.js';
import { clear, copy, floatsIn, type Scratch } from '../floats.js';
import { addScaled, addWidened, copyFinite, narrow } from '../kernels/elementwise.js';

export interface Operands {
  readonly data: TypedArray;
  /** The float whose bits `data` holds, where it is not f32 or f64. */
  readonly bitsOf: NarrowDType | undefined;
  readonly residual: Floats | undefined;
}

export class Tensor {
  readonly length: number;
  /** The bytes of each float in `values` and `result`: 8 for f64, and otherwise 4. */
  readonly width: number;
  /** Made on first use, so that a call which can work in the data alone costs no copy. */
  private arrays: { values: Floats; result: Floats } | undefined;
  /**
   * Set while the caller's array holds the values. The function writes the result into a zeroed array, and cannot fail.
   */
  private fillResult: ((result: Floats) => void) | undefined;

  constructor(
    readonly operands: Operands,
    private readonly scratch: Scratch,
  ) {
    this.length = operands.data.length;
    this.width = Math.max(operands.data.BYTES_PER_ELEMENT, 4);
  }

  get isOpen(): boolean {
    return this.arrays !== undefined;
  }

  open(): { values: Floats; result: Floats } {
    if (this.arrays !== undefined) return this.arrays;
    const { data, bitsOf, residual } = this.operands;
    const values = this.takeFloats();
    if (bitsOf !== undefined) {
      if (residual === undefined) clear(values);
      else copy(values, residual);
      addWidened(bitsOf, values, data, 1);
    } else if (residual === undefined || this.fillResult !== undefined) copy(values, data);
    else addScaled(values, data as Floats, residual, 1);
    const result = clear(bitsOf === undefined ? (data as Floats) : this.takeFloats());
    this.fillResult?.(result);
    this.fillResult = undefined;
    this.arrays = { values, result };
    return this.arrays;
  }

  /**
   * Makes the values in the caller's own array, which saves a copy, or returns undefined if it cannot. `fillResult` is
   * called later, once the values have moved to the residual.
   */
  valuesInPlace(fillResult: (result: Floats) => void): Floats | undefined {
    const { bitsOf, residual } = this.operands;
    const data = this.operands.data as Floats;
    if (this.isOpen || bitsOf !== undefined) return undefined;
    if (residual !== undefined) addScaled(data, data, residual, 1);
    this.fillResult = fillResult;
    return data;
  }

  /**
   * Writes the result to the data and what is left of the values to the residual, so it must come after all that can
   * fail. `share` is the part of the result's rounding error that goes into this rank's residual.
   */
  finish(share: number): void {
    const { data, bitsOf, residual } = this.operands;
    if (this.arrays !== undefined && bitsOf !== undefined) {
      const { values, result } = this.arrays;
      narrow(bitsOf, data, result);
      if (residual !== undefined) {
        addWidened(bitsOf, result, data, -1);
        addScaled(values, values, result, share);
      }
    }
    if (this.fillResult !== undefined) {
      if (residual === undefined) clear(data);
      else copyFinite(residual, data as Floats, true);
      this.fillResult(data as Floats);
    } else if (residual !== undefined) copyFinite(residual, this.open().values, false);
  }

  private takeFloats(): Floats {
    return floatsIn(this.scratch.take(this.length * this.width), this.width);
  }
}
