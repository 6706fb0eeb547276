/** A window's `accumulate`: an atomic update of each cell in a run. */
import type { Link } from '../backend/link.js';
import { viewAs } from '../data/arrays.js';
import type { Bits, CellType } from './cells.js';
import { cellKernels, type Combining } from './kernels.js';
import { heapOf, TILE_LENGTH, workspaceIn } from './workspace.js';

/** What `accumulate` does to each cell. `sub` is the `add` of negated operands. */
export interface Accumulation {
  readonly cells: CellType;
  readonly update: Combining;
  readonly isNegated: boolean;
}

export const operandsOf = ({ cells, isNegated }: Accumulation, data: Uint8Array): Uint8Array =>
  isNegated ? cells.negate(new Uint8Array(data)) : data;

/** Accumulates into `target`, which other ranks may be updating too. The operands must not overlap it. */
export function accumulateShared(
  link: Link,
  accumulation: Accumulation,
  target: Uint8Array,
  operands: Uint8Array,
): void {
  const { cells, update, isNegated } = accumulation;
  const { type } = cells;
  const heap = heapOf(link);
  const space = target.buffer === heap?.memory.buffer ? workspaceIn(heap) : undefined;
  if (space === undefined) {
    const integers = cells.view(target);
    const bits = cells.view(operandsOf(accumulation, operands));
    return bits.forEach((operand: Bits, index) => cells.apply(integers, update, index, operand, operand));
  }
  const kernel = cellKernels(space.kernels, type)[update];
  const values = viewAs(type, operands);
  space.kernels.countUp(0, Math.min(TILE_LENGTH, values.length), 1, space.keys.at);
  for (let from = 0; from < values.length; from += TILE_LENGTH) {
    const count = Math.min(TILE_LENGTH, values.length - from);
    const at = space.operands.copyIn(values, from, count);
    if (isNegated) cells.negate(space.operands.bytes(count * type.bytes));
    kernel(target.byteOffset + from * type.bytes, space.keys.at, count, at, type.bytes, 0, true);
  }
}
