/**
 * Sorts a tile of rows by destination, with the kernels of `rows.hpp`. A tile is a run of rows that is short enough to
 * stay in the cache while it is copied in, sorted and copied out. The sorter keeps nothing while other code runs, so
 * all of a thread's shuffles share one.
 */
import { platform } from '#platform';
import { bytesAt } from '../../data/bytes.js';
import type { TypedArray } from '../../data/dtypes.js';
import { MAX_RANKS } from '../../limits.js';
import { kernelsOn, type Kernels } from '../../windows/kernels.js';

export type Destinations = Exclude<TypedArray, BigInt64Array | BigUint64Array> | readonly unknown[];

const MIN_ROWS = 8192;
/** The kernels number a tile's rows in 16 bits. */
const MAX_ROWS = 65_536;
/** A tile costs one copy for each destination, so it should have at least this many rows for each rank. */
const ROWS_OF_RANK = 1024;

/** `rowBytes` is that of the widest column. A tile of it must fit where the longest tile of 8-byte rows does. */
export function tileRowsFor(size: number, rowBytes: number): number {
  const fitting = Math.max(1, Math.floor((8 * MAX_ROWS) / Math.max(rowBytes, 8)));
  return Math.min(fitting, Math.max(MIN_ROWS, size * ROWS_OF_RANK));
}

/** The kernels run a little past a region's end. The gap also keeps the regions in different sets of the cache. */
const GAP_BYTES = 320;
const PAGE_BYTES = 65_536;
// The addresses of the regions of the sorter's memory.
const SET_BITS = 0;
const COUNTS = SET_BITS + 256 * 16;
const COUNTERS = COUNTS + 4 * MAX_RANKS;
const ORDER = COUNTERS + 16 * MAX_RANKS;
/** This region holds the destinations until they are sorted, and then each column in turn. */
const GIVEN = ORDER + 2 * MAX_ROWS + GAP_BYTES;
const SORTED = GIVEN + 8 * MAX_ROWS + GAP_BYTES;
const PAGES = Math.ceil((SORTED + 8 * MAX_ROWS + GAP_BYTES) / PAGE_BYTES);

class Sorter {
  /** How many of the tile's rows go to each rank. */
  readonly counts: Int32Array;
  private readonly buffer: ArrayBuffer;
  private readonly kernels: Kernels;
  private readonly ranks: Int32Array;
  private readonly order: Uint16Array;
  private rows = 0;
  private size = 0;

  constructor() {
    const memory = new WebAssembly.Memory({ initial: PAGES, maximum: PAGES });
    const { buffer } = memory;
    this.buffer = buffer;
    this.kernels = kernelsOn(memory);
    this.counts = new Int32Array(buffer, COUNTS, MAX_RANKS);
    this.ranks = new Int32Array(buffer, GIVEN, MAX_ROWS);
    this.order = new Uint16Array(buffer, ORDER, MAX_ROWS);
    const setBits = new Uint16Array(buffer, SET_BITS, 256 * 8);
    for (let byte = 0; byte < 256; byte++)
      for (let bit = 0, at = 8 * byte; bit < 8; bit++) if ((byte >> bit) & 1) setBits[at++] = bit;
  }

  /**
   * Loads a tile's destinations and sets `counts`. Returns false if one is not a rank, or if `destinations` has shrunk.
   */
  count(destinations: Destinations, start: number, rows: number, size: number): boolean {
    if (destinations.length < start + rows) return false;
    if (destinations instanceof Int32Array || destinations instanceof Uint32Array)
      platform.copy(new Uint8Array(this.buffer, GIVEN, 4 * rows), bytesAt(destinations, 4 * start, 4 * rows));
    else if (ArrayBuffer.isView(destinations)) this.ranks.set(destinations.subarray(start, start + rows));
    else this.ranks.set(destinations.slice(start, start + rows) as number[]);
    this.rows = rows;
    this.size = size;
    return this.kernels.countRows(GIVEN, rows, size, COUNTERS, COUNTS) !== 0;
  }

  /** Sorts the tile. Call it once after `count`, and before `list` or `pick`. */
  sort(): void {
    this.kernels.orderRows(GIVEN, this.rows, this.size, COUNTERS, SET_BITS, ORDER);
  }

  /**
   * Lists `count` rows of the sorted tile, from position `from`, in `picks` at `at`. `first` is added to each row's
   * number. Returns the position after them.
   */
  list(picks: Int32Array, at: number, from: number, count: number, first: number): number {
    const { order } = this;
    for (let i = 0; i < count; i++) picks[at + i] = first + order[from + i];
    return from + count;
  }

  /** The tile's rows of one column in sorted order, valid until the next call. */
  pick(column: Uint8Array, width: number): Uint8Array {
    platform.copy(new Uint8Array(this.buffer, GIVEN, column.length), column);
    this.kernels.pickRows(GIVEN, width, ORDER, this.rows, SORTED);
    return new Uint8Array(this.buffer, SORTED, column.length);
  }
}

let sorter: Sorter | undefined;
export function sorterOfThread(): Sorter {
  sorter ??= new Sorter();
  return sorter;
}
