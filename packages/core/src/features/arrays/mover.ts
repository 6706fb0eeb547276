/** How one tile of a batch reaches the ranks that own its cells. */
import type { Gate } from '../../backend/internal.js';
import type { ElementType, TypedArray } from '../../data/dtypes.js';
import type { Action, CellKernel } from '../../windows/kernels.js';
import type { Workspace } from '../../windows/workspace.js';
import type { Layout } from './layout.js';

/** What every step of a batch needs of its array. */
export interface ArrayInfo {
  readonly context: { readonly rank: number };
  readonly type: ElementType;
  readonly layout: Layout;
  readonly space: Workspace;
  readonly kernels: Record<Action, CellKernel>;
}

export interface TileMover {
  /** Whether all ranks share a heap, in which case `move` has finished when it returns. */
  readonly isOnHeap: boolean;
  /**
   * Applies `action` to the cells that `count` keys name. `keys` and `operands` are addresses. Operands lie `step`
   * bytes apart, or all keys share one if `step` is 0. If `out` is given, the cells' previous values go there, starting
   * at `from`. It may overwrite all of the scratch.
   */
  move(
    action: Action,
    keys: number,
    count: number,
    operands: number,
    step: number,
    out?: TypedArray,
    from?: number,
  ): void;
}

/** All ranks share a heap, so a kernel updates each cell in place, atomically. */
export class HeapMover implements TileMover {
  readonly isOnHeap = true;
  /** Where each part starts in the heap, counted in cells. */
  private readonly starts: Uint32Array;

  constructor(
    private readonly array: ArrayInfo,
    parts: readonly Uint8Array[],
    private readonly gate: Gate,
  ) {
    this.starts = Uint32Array.from(parts, ({ byteOffset }) => byteOffset / array.type.bytes);
  }

  move(action: Action, keys: number, count: number, operands: number, step: number, out?: TypedArray, from = 0): void {
    const { space, layout, kernels, type } = this.array;
    const { divisor, multiplier, shift, isCyclic, isLong, size } = layout;
    space.ranks.set(this.starts);
    if (size <= 4 && !isCyclic && !isLong)
      space.kernels.locateInFew(keys, count, divisor, space.ranksAt, space.offsets.at);
    else space.kernels.locate(keys, count, divisor, multiplier, shift, isCyclic, space.ranksAt, space.offsets.at);
    const previous = out === undefined ? 0 : space.results.outputAddress(out, from, count);
    // Once the gate has shut, the batch can only fail.
    if (!this.gate.enter()) return;
    kernels[action](0, space.offsets.at, count, operands, step, previous, action !== 'put' && size > 1);
    this.gate.leave();
    if (out !== undefined) space.results.copyOut(out, type, from, count);
  }
}
