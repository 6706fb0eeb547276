/** One description of a rank's cells, for grids and distributed arrays alike. */
import type { DType, TypedArray } from '../../data/dtypes.js';
import { arrayStateOf } from '../arrays/array.js';
import { finishAccesses } from '../arrays/collectives.js';
import { gridStateOf } from '../grids/grid.js';

/** The cells of a whole array that this rank holds. Each list has an entry for each axis. */
export interface LocalPart {
  readonly dtype: DType;
  readonly wholeShape: readonly number[];
  /** The rank's cell i on an axis is cell `start + i * step` of the whole, for i below `shape`. */
  readonly start: readonly number[];
  readonly step: readonly number[];
  readonly shape: readonly number[];
  /** Its first cell is `array[offset]`, and neighbouring cells lie `strides` apart. */
  readonly array: TypedArray;
  readonly offset: number;
  readonly strides: readonly number[];
  /** Present if other ranks can write the cells. It waits for the accesses that this rank has started. */
  readonly finishAccesses?: () => Promise<unknown>;
}

/** Returns nothing unless `value` is a grid or a distributed array. Throws if it is a closed one. */
export function localPartOf(where: string, value: object): LocalPart | undefined {
  const grid = gridStateOf(where, value);
  if (grid !== undefined)
    return { ...grid.own, dtype: grid.type.name, wholeShape: grid.wholeShape, step: grid.wholeShape.map(() => 1) };
  const state = arrayStateOf(where, value);
  if (state === undefined) return undefined;
  const { context, layout, type, window } = state;
  return {
    dtype: type.name,
    wholeShape: [layout.length],
    start: [Math.min(layout.indexOf(context.rank, 0), layout.length)],
    step: [layout.isCyclic ? layout.size : 1],
    shape: [window.local.length],
    array: window.local,
    offset: 0,
    strides: [1],
    finishAccesses: () => Promise.all(finishAccesses(state, context)),
  };
}
