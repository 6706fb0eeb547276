/** A grid as its users see it. It is declared here because `along` gives a communicator. */
import type { CallOptions, WaitOptions } from '../../api/options.js';
import type { HostArray } from '../../data/data-types.js';
import type { ArrayOf, DType } from '../../data/dtypes.js';
import type { Handle } from '../../runtime/handle.js';
import type { Communicator } from './types.js';

/** An array of one to four axes that is split into a block for each rank. */
export interface Grid<D extends DType = DType> extends AsyncDisposable {
  /** The type of its cells. */
  readonly dtype: D;
  /** This rank's block with its ghost cells, row-major, and zeroed at first. It lasts until `close`. */
  readonly local: ArrayOf[D];
  /** The length of each axis of the whole grid. */
  readonly wholeShape: readonly number[];
  /** How many cells this rank owns on each axis. */
  readonly shape: readonly number[];
  /** Where they begin in the whole grid. */
  readonly start: readonly number[];
  /** This rank's cell (j, i) is `local[offset + j * strides[0] + i]`, and likewise for more axes. An index of -1 is a ghost. */
  readonly strides: readonly number[];
  /** The index in `local` of the first cell that this rank owns. */
  readonly offset: number;
  /** How many ranks each axis is split among. */
  readonly ranks: readonly number[];
  /** This rank's position among them. */
  readonly coords: readonly number[];
  /**
   * Fills the ghost cells from the neighbouring blocks. It waits only for those ranks. Meanwhile the program may read the
   * cells that it owns, but must not write them.
   */
  exchange(options?: WaitOptions): Handle<void>;
  /** Copies every cell into a grid of the same dtype and whole shape, which may be split otherwise. Collective. */
  copyTo(other: Grid<D>, options?: WaitOptions & Pick<CallOptions, 'label'>): Handle<void>;
  /** Gives the whole grid on `root`, row-major and without ghosts, and `undefined` elsewhere. Collective. */
  gather(
    options: WaitOptions & Pick<CallOptions, 'label'> & { root: number; out?: HostArray<D> },
  ): Handle<ArrayOf[D] | undefined>;
  /** Fills every rank's cells from the whole grid, which only `root` need pass. Collective. */
  scatter(
    whole: HostArray<D> | undefined,
    options: WaitOptions & Pick<CallOptions, 'label'> & { root: number },
  ): Handle<void>;
  /** A new communicator of the ranks that differ from this one only on `axis`, in the order of their `coords`. Collective. */
  along(axis: number, options?: WaitOptions & Pick<CallOptions, 'label'>): Handle<Communicator>;
  /** Frees the grid. Collective. */
  close(options?: WaitOptions & Pick<CallOptions, 'label'>): Handle<void>;
}
