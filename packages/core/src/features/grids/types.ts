/** Halos, and the options of grids, as their users see them. */
import type { CallOptions, WaitOptions } from '../../api/options.js';
import type { DType, TypedArray } from '../../data/dtypes.js';
import type { Handle } from '../../runtime/handle.js';

/** What a send and a receive of `comm.neighbours` have in common. */
export interface NeighbourCells {
  /** Which cells of the array, in the order in which they travel. Without it, the whole array. The list is copied. */
  indices?: ArrayLike<number> | ArrayLike<bigint>;
  /** The narrow float whose bits a `Uint16Array` or `Uint8Array` holds. */
  dtype?: DType;
}

/** Cells that go to a rank in every exchange. */
export interface NeighbourSend extends NeighbourCells {
  /** The rank that receives them, which may be this one. With `null`, nothing is sent. */
  to: number | null;
  /** The array that they are read from, in host memory. */
  data: TypedArray;
}

/** Cells that come from a rank in every exchange. */
export interface NeighbourReceive extends NeighbourCells {
  /** The rank that sends them, which may be this one. With `null`, they are left alone. */
  from: number | null;
  /** The array that they are written to, in host memory. No cell may be received twice. */
  out: TypedArray;
}

/** What `comm.neighbours` takes. The sends and the receives between two ranks match in their order. */
export interface NeighboursOptions extends WaitOptions, Pick<CallOptions, 'label'> {
  /** What this rank sends. */
  sends?: readonly NeighbourSend[];
  /** What this rank receives. */
  receives?: readonly NeighbourReceive[];
}

/** A set of sends and receives that is checked once, and exchanged as often as you like. */
export interface Halo extends AsyncDisposable {
  /**
   * Makes every send and receive. It waits only for this rank's neighbours. Meanwhile the arrays are busy: write none of
   * the cells that are sent, and read none that are received.
   */
  exchange(options?: WaitOptions): Handle<void>;
  /** Frees what Tutti keeps for the exchange. Collective. */
  close(options?: WaitOptions & Pick<CallOptions, 'label'>): Handle<void>;
}

/** What `comm.grid` takes. Every rank gives the same. */
export interface GridOptions extends WaitOptions, Pick<CallOptions, 'label'> {
  /** How many layers of ghost cells surround each block, on every axis or on each. The default is 0. */
  ghosts?: number | readonly number[];
  /** Whether the grid wraps round, on every axis or on each. By default it does not, and ghosts beyond an edge are left alone. */
  periodic?: boolean | readonly boolean[];
  /** With `false`, `exchange` fills only the ghosts on a block's faces, and not those on its edges and corners. */
  corners?: boolean;
  /** How many ranks each axis is split among. The axes with 0, by default all, are split so that the least data moves. */
  ranks?: readonly number[];
}
