/** Checks the rows of a `shuffle`, cuts them into batches of bounded size, and sorts a batch by destination. */
import { checkInteger } from '../checks.js';
import type { TypedArray } from '../data/dtypes.js';
import { invalid } from '../errors.js';
import { show } from '../wording.js';
import type { Column, Rows } from './column.js';
import { distribute, QUARTERS, tally } from './loops.js';
import { StringColumn } from './strings.js';

export type Destinations = Exclude<TypedArray, BigInt64Array | BigUint64Array> | readonly unknown[];

const WHERE = 'shuffle';
/** A row's share of the scratch that sorts its batch. */
const SORTING_BYTES = 4;

function checkDestinations(destinations: Destinations, size: number): void {
  for (let row = 0; row < destinations.length; row++) {
    const to = destinations[row];
    if (typeof to !== 'number' || to >>> 0 !== to || to >= size)
      checkInteger(WHERE, `destinations[${row}]`, to, 0, size - 1);
  }
}

function checkLengths(columns: readonly Column[], rows: number): void {
  const odd = columns.find(({ values }) => values.length !== rows);
  if (odd === undefined) return;
  const [whole] = columns.filter(({ values }) => values.length === rows);
  throw invalid(
    `${WHERE}: every column must have the length of \`destinations\`, which is ${rows}, but \`${odd.name}\` has ` +
      `${odd.values.length} rows${whole === undefined ? '' : ` and \`${whole.name}\` has ${rows}`}.`,
  );
}

/** Where each batch starts, and where the last ends. A row that is longer than `batchBytes` is a batch by itself. */
function cut(columns: readonly Column[], rows: number, batchBytes: number): number[] {
  const rowBytes = columns.reduce((sum, column) => sum + column.rowBytes, SORTING_BYTES);
  const texts = columns.filter((column) => column instanceof StringColumn);
  const starts: number[] = [];
  if (texts.length === 0) for (let row = 0; row < rows; row += Math.ceil(batchBytes / rowBytes)) starts.push(row);
  for (let row = 0, room = 0; texts.length > 0 && row < rows; row++) {
    let bytes = rowBytes;
    for (let k = 0; k < texts.length; k++) {
      const value = texts[k].values[row];
      if (typeof value === 'string') bytes += value.length;
      else if (value !== null) throw notAString(texts[k].name, row, value);
    }
    if ((room -= bytes) >= 0) continue;
    starts.push(row);
    room = batchBytes - bytes;
  }
  return [...starts, rows];
}

function notAString(name: string, row: number, value: unknown): Error {
  const remedy = typeof value === 'number' || typeof value === 'bigint' ? ' Put numbers in a typed array.' : '';
  return invalid(
    `${WHERE}: \`${name}[${row}]\` must be a string or null, as its column is an Array, but is ${show(value)}.${remedy}`,
  );
}

export class Batches {
  readonly count: number;
  /** How many rows go to each rank. */
  readonly totals: Float64Array;
  private readonly starts: number[];
  /** For each batch, what `tally` has counted. */
  private readonly counts: Int32Array[] = [];
  private readonly order: Int32Array;
  private widened: Int32Array | undefined;

  /** Throws if the rows are not sound. */
  constructor(
    columns: readonly Column[],
    private readonly destinations: Destinations,
    private readonly size: number,
    batchBytes: number,
  ) {
    checkLengths(columns, destinations.length);
    const starts = (this.starts = cut(columns, destinations.length, batchBytes));
    this.count = starts.length - 1;
    this.order = new Int32Array(starts.reduce((most, end, i) => Math.max(most, end - (starts[i - 1] ?? 0)), 0));
    // Conversion to integers would hide a fraction, or what is no number.
    if (!ArrayBuffer.isView(destinations) || destinations[Symbol.toStringTag].startsWith('Float'))
      checkDestinations(destinations, size);
    for (let batch = 0; batch < this.count; batch++) {
      const counts = new Int32Array(QUARTERS * size);
      if (!tally(this.destinationsOf(batch), counts)) checkDestinations(destinations, size);
      this.counts.push(counts);
    }
    this.totals = this.before(this.count);
  }

  /** How many rows go to each rank from the batches before this one. */
  before(batch: number): Float64Array {
    const sums = new Float64Array(this.size);
    for (const counts of this.counts.slice(0, batch))
      for (let i = 0; i < counts.length; i++) sums[Math.floor(i / QUARTERS)] += counts[i];
    return sums;
  }

  /** A batch's rows for each rank, valid until the next call. */
  sort(batch: number): Rows[] {
    const [start, end] = [this.starts[batch], this.starts[batch + 1]];
    const counts = this.counts[batch];
    let first = 0;
    const cursors = counts.map((count) => (first += count) - count);
    distribute(this.destinationsOf(batch), cursors, this.order);
    first = 0;
    if (counts.some((count, i) => cursors[i] !== (first += count)))
      throw invalid('`destinations` was changed while it was pending.');
    return Array.from({ length: this.size }, (_, to) => {
      const picks = this.order.subarray(cursors[QUARTERS * to - 1] ?? 0, cursors[QUARTERS * (to + 1) - 1]);
      return { start, end, picks };
    });
  }

  /** As one class of array, whichever the user gave, so that the loops over it stay fast. */
  private destinationsOf(batch: number): Int32Array {
    const { destinations } = this;
    const [start, end] = [this.starts[batch], this.starts[batch + 1]];
    if (destinations instanceof Int32Array || destinations instanceof Uint32Array)
      return new Int32Array(destinations.buffer, destinations.byteOffset + 4 * start, end - start);
    const part = ArrayBuffer.isView(destinations) ? destinations.subarray(start, end) : destinations.slice(start, end);
    (this.widened ??= new Int32Array(this.order.length)).set(part as ArrayLike<number>);
    return this.widened.subarray(0, part.length);
  }
}
