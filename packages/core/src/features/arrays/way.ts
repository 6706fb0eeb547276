/** How one tile of a batch reaches the ranks that own its cells. */
import type { Gate } from '../../backend/internal.js';
import type { ElementType, TypedArray } from '../../data/dtypes.js';
import type { Action, CellKernel } from '../../windows/kernels.js';
import type { Workspace } from '../../windows/workspace.js';
import type { Layout } from './layout.js';

/** What every step of a batch needs of its array. */
export interface Table {
  readonly context: { readonly rank: number };
  readonly type: ElementType;
  readonly layout: Layout;
  readonly space: Workspace;
  readonly kernels: Record<Action, CellKernel>;
}

export interface Way {
  /** `move` has finished when it returns. */
  readonly isDirect: boolean;
  /**
   * Does `action` to the cells of `count` checked keys. Operands lie `step` bytes apart, which is 0 where all are one.
   * With `out`, what the cells held goes there, starting at `from`. It may overwrite all of the scratch.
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
export class DirectWay implements Way {
  readonly isDirect = true;
  /** The number in the heap of each part's first cell. */
  private readonly starts: Uint32Array;

  constructor(
    private readonly table: Table,
    parts: readonly Uint8Array[],
    private readonly gate: Gate,
  ) {
    this.starts = Uint32Array.from(parts, ({ byteOffset }) => byteOffset / table.type.bytes);
  }

  move(action: Action, keys: number, count: number, operands: number, step: number, out?: TypedArray, from = 0): void {
    const { space, layout, kernels, type } = this.table;
    const { divisor, multiplier, shift, isCyclic, isLong, size } = layout;
    space.ranks.set(this.starts);
    if (size <= 4 && !isCyclic && !isLong)
      space.kernels.locateInFew(keys, count, divisor, space.ranksAt, space.offsets.at);
    else space.kernels.locate(keys, count, divisor, multiplier, shift, isCyclic, space.ranksAt, space.offsets.at);
    const previous = out === undefined ? 0 : space.results.placeFor(out, from, count);
    // Once the gate has shut, the batch can only fail.
    if (!this.gate.enter()) return;
    kernels[action](0, space.offsets.at, count, operands, step, previous, action !== 'put' && size > 1);
    this.gate.leave();
    if (out !== undefined) space.results.deliver(out, type, from, count);
  }
}
