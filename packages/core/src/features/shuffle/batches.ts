/** Checks the rows of a `shuffle`, cuts them into batches of bounded size, and sorts a batch by destination. */
import { platform } from '#platform';
import { checkInteger } from '../../checks.js';
import { bytesAt } from '../../data/bytes.js';
import { invalid } from '../../errors.js';
import { show } from '../../wording.js';
import type { Column, NumberColumn } from './column.js';
import { sorterOfThread, tileRowsFor, type Destinations } from './sorter.js';
import { StringColumn, type Rows } from './strings.js';

const WHERE = 'shuffle';
/**
 * What each row adds to a batch's size for the lists that sort strings. It is counted without strings too, to bound the
 * rows in a batch of narrow columns.
 */
const SORTING_BYTES = 4;

function checkDestinations(destinations: Destinations, size: number): void {
  for (let row = 0; row < destinations.length; row++) {
    const to = destinations[row];
    if (typeof to !== 'number' || to >>> 0 !== to || to >= size)
      checkInteger(WHERE, `destinations[${row}]`, to, 0, size - 1);
  }
}

function checkLengths(columns: readonly Column[], rows: number): void {
  const odd = columns.find((column) => column.rows !== rows);
  if (odd === undefined) return;
  const [whole] = columns.filter((column) => column.rows === rows);
  throw invalid(
    `${WHERE}: every column must have the length of \`destinations\`, which is ${rows}, but \`${odd.name}\` has ` +
      `${odd.rows} rows${whole === undefined ? '' : ` and \`${whole.name}\` has ${rows}`}.`,
  );
}

/** Where each batch starts, and where the last ends. A row that is longer than `batchBytes` is a batch by itself. */
function batchStarts(columns: readonly Column[], rows: number, batchBytes: number): number[] {
  const rowBytes = columns.reduce((sum, column) => sum + column.rowBytes, SORTING_BYTES);
  const stringColumns = columns.filter((column) => column instanceof StringColumn);
  const starts: number[] = [];
  if (stringColumns.length === 0)
    for (let row = 0; row < rows; row += Math.ceil(batchBytes / rowBytes)) starts.push(row);
  for (let row = 0, room = 0; stringColumns.length > 0 && row < rows; row++) {
    let bytes = rowBytes;
    for (let k = 0; k < stringColumns.length; k++) {
      const value = stringColumns[k].values[row];
      if (typeof value === 'string') bytes += value.length;
      else if (value !== null) throw notAString(stringColumns[k].name, row, value);
    }
    room -= bytes;
    if (room >= 0) continue;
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

const changed = (): Error => invalid('`destinations` was changed while it was pending.');

export class Batches {
  readonly count: number;
  /** For each batch, how many rows go to each rank. */
  readonly counts: Int32Array[] = [];
  /** How many rows go to each rank in all. */
  readonly totals: Float64Array;
  private readonly starts: number[];
  private readonly sorter = sorterOfThread();
  private readonly tileRows: number;

  /** Throws if the columns' lengths differ, a string column holds something else, or a destination is not a rank. */
  constructor(
    columns: readonly Column[],
    private readonly destinations: Destinations,
    private readonly size: number,
    batchBytes: number,
  ) {
    const { sorter } = this;
    checkLengths(columns, destinations.length);
    const starts = batchStarts(columns, destinations.length, batchBytes);
    const tileRows = tileRowsFor(size, Math.max(...columns.map(({ rowBytes }) => rowBytes)));
    this.starts = starts;
    this.tileRows = tileRows;
    this.count = starts.length - 1;
    // The sorter converts destinations to integers, which would hide a fraction or a value that is not a number.
    if (!ArrayBuffer.isView(destinations) || destinations[Symbol.toStringTag].startsWith('Float'))
      checkDestinations(destinations, size);
    for (let batch = 0; batch < this.count; batch++) {
      const counts = new Int32Array(size);
      for (let start = starts[batch], end = starts[batch + 1]; start < end; start += tileRows) {
        if (!sorter.count(destinations, start, Math.min(tileRows, end - start), size)) {
          checkDestinations(destinations, size);
          throw changed();
        }
        for (let to = 0; to < size; to++) counts[to] += sorter.counts[to];
      }
      this.counts.push(counts);
    }
    this.totals = this.rowsBefore(this.count);
  }

  /** How many rows go to each rank from the batches before this one. */
  rowsBefore(batch: number): Float64Array {
    const sums = new Float64Array(this.size);
    for (const counts of this.counts.slice(0, batch)) for (let to = 0; to < counts.length; to++) sums[to] += counts[to];
    return sums;
  }

  /** A batch's rows for each rank. */
  rowsByRank(batch: number): Rows[] {
    const { sorter } = this;
    const start = this.starts[batch];
    const lists = Array.from(this.counts[batch], (count) => ({ start, picks: new Int32Array(count) }));
    this.eachTile(batch, (first, _, done) => {
      sorter.sort();
      let at = 0;
      for (let to = 0; to < lists.length; to++)
        at = sorter.list(lists[to].picks, done[to], at, sorter.counts[to], first - start);
    });
    return lists;
  }

  /** Copies a batch's rows of each column to `targets[column][rank]`, by destination. */
  distribute(batch: number, columns: readonly NumberColumn[], targets: readonly Uint8Array[][]): void {
    const { sorter, size } = this;
    const { counts } = sorter;
    this.eachTile(batch, (first, rows, done) => {
      const isSorted = counts.subarray(0, size).includes(rows);
      if (!isSorted) sorter.sort();
      for (let k = 0; k < columns.length; k++) {
        const width = columns[k].rowBytes;
        const given = columns[k].read(first, rows);
        const { buffer, byteOffset } = isSorted ? given : sorter.pick(given, width);
        for (let to = 0, at = byteOffset; to < size; to++) {
          const bytes = counts[to] * width;
          if (bytes > 0)
            platform.copy(bytesAt(targets[k][to], done[to] * width, bytes), new Uint8Array(buffer, at, bytes));
          at += bytes;
        }
      }
    });
  }

  /** Has the sorter count each tile of a batch in turn. `done` is how many rows the earlier tiles had for each rank. */
  private eachTile(batch: number, visit: (first: number, rows: number, done: Int32Array) => void): void {
    const { sorter, size, tileRows } = this;
    const expected = this.counts[batch];
    const done = new Int32Array(size);
    for (let first = this.starts[batch], end = this.starts[batch + 1]; first < end; first += tileRows) {
      const rows = Math.min(tileRows, end - first);
      if (!sorter.count(this.destinations, first, rows, size)) throw changed();
      for (let to = 0; to < size; to++) if (done[to] + sorter.counts[to] > expected[to]) throw changed();
      visit(first, rows, done);
      for (let to = 0; to < size; to++) done[to] += sorter.counts[to];
    }
  }
}
