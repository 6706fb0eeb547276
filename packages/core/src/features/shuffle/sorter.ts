/**
 * Sorts a tile of rows by destination, with the kernels of `rows.hpp`. A tile is copied in and out, and stays in the cache
 * meanwhile. Nothing stays here across a call out of this folder, so all of a thread's shuffles share one memory.
 */
import { platform } from '#platform';
import { bytesAt } from '../../data/bytes.js';
import type { TypedArray } from '../../data/dtypes.js';
import { MAX_RANKS } from '../../limits.js';
import { kernelsOn, type Kernels } from '../../windows/kernels.js';

export type Destinations = Exclude<TypedArray, BigInt64Array | BigUint64Array> | readonly unknown[];

/** The kernels number a tile's rows in 16 bits. */
const [LEAST_ROWS, MOST_ROWS] = [8192, 65_536];
/** Each rank's rows of a tile take a copy of their own, which should be at least this long. */
const ROWS_OF_RANK = 1024;
export const tileRowsFor = (size: number): number => Math.min(MOST_ROWS, Math.max(LEAST_ROWS, size * ROWS_OF_RANK));

/** The kernels run a little past a region's end. The gap also keeps the regions in different sets of the cache. */
const GAP_BYTES = 320;
const PAGE_BYTES = 65_536;
const SET_BITS = 0;
const COUNTS = SET_BITS + 256 * 16;
const COUNTERS = COUNTS + 4 * MAX_RANKS;
const ORDER = COUNTERS + 16 * MAX_RANKS;
/** It has the destinations until they are sorted, and then each column in turn. */
const GIVEN = ORDER + 2 * MOST_ROWS + GAP_BYTES;
const SORTED = GIVEN + 8 * MOST_ROWS + GAP_BYTES;
const PAGES = Math.ceil((SORTED + 8 * MOST_ROWS + GAP_BYTES) / PAGE_BYTES);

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
    const buffer = (this.buffer = memory.buffer);
    this.kernels = kernelsOn(memory);
    this.counts = new Int32Array(buffer, COUNTS, MAX_RANKS);
    this.ranks = new Int32Array(buffer, GIVEN, MOST_ROWS);
    this.order = new Uint16Array(buffer, ORDER, MOST_ROWS);
    const setBits = new Uint16Array(buffer, SET_BITS, 256 * 8);
    for (let byte = 0; byte < 256; byte++)
      for (let bit = 0, at = 8 * byte; bit < 8; bit++) if ((byte >> bit) & 1) setBits[at++] = bit;
  }

  /** Takes up a tile and sets `counts`. Returns false if a destination is no rank, or is no longer there. */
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

  /** Once after `count`, and before `list` or `pick`. */
  sort(): void {
    this.kernels.orderRows(GIVEN, this.rows, this.size, COUNTERS, SET_BITS, ORDER);
  }

  /** Writes the numbers of `count` sorted rows, counted from `first`. Returns where the next ones start. */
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
export const sorterOfThread = (): Sorter => (sorter ??= new Sorter());
