/** What a rank sends in one round of a `shuffle`: for each other rank, a block with a slice of every column. */
import { bytesAt } from '../../data/bytes.js';
import type { Batches } from './batches.js';
import { NumberColumn, padded, type Column } from './column.js';
import { StringColumn, type Slice, type Rows } from './strings.js';

export class SendBlocks {
  /** How many rows go to each rank. */
  readonly counts: Int32Array;
  /** The size in bytes of each rank's block. */
  readonly lengths: number[] = [];
  /**
   * Indexed by rank and then by column. A slice of numbers is held as its size in bytes, because `write` copies it
   * straight from the column.
   */
  private readonly slices: (Slice | number)[][] = [];
  /** The rows that go to each rank. They are listed only if some column holds strings. */
  private readonly lists: Rows[] | undefined;

  /** `batch` is absent once this rank has sent all its rows. */
  constructor(
    private readonly columns: readonly Column[],
    private readonly batches: Batches,
    private readonly batch: number | undefined,
    private readonly rank: number,
    size: number,
  ) {
    const counts = batch === undefined ? new Int32Array(size) : batches.counts[batch];
    this.counts = counts;
    if (batch !== undefined && columns.some((column) => column instanceof StringColumn))
      this.lists = batches.rowsByRank(batch);
    for (let to = 0; to < size; to++) {
      const slices = (to === rank || counts[to] === 0 ? [] : columns).map((column) =>
        column instanceof StringColumn ? column.pack(this.lists![to]) : padded(counts[to] * column.rowBytes),
      );
      this.slices.push(slices);
      this.lengths.push(slices.reduce((sum: number, one) => sum + (typeof one === 'number' ? one : one.bytes), 0));
    }
  }

  /** Fills the blocks, and copies the rows that stay on this rank to the result, from its row `at`. */
  write(blocks: Uint8Array, at: number): void {
    const { columns, batch, rank, counts } = this;
    if (batch === undefined) return;
    const targets = columns.map((): Uint8Array[] => []);
    let offset = 0;
    this.slices.forEach((slices, to) =>
      slices.forEach((slice, k) => {
        if (typeof slice === 'number') targets[k][to] = bytesAt(blocks, offset, slice);
        else slice.write(blocks, offset);
        offset += typeof slice === 'number' ? slice : slice.bytes;
      }),
    );
    columns.forEach((column, k) => {
      if (column instanceof NumberColumn) targets[k][rank] = column.resultBytes(at, counts[rank]);
      else (column as StringColumn).keep(this.lists![rank], at);
    });
    const numbers = columns.filter((column) => column instanceof NumberColumn);
    const numberTargets = targets.filter((_, k) => columns[k] instanceof NumberColumn);
    if (numbers.length > 0) this.batches.distribute(batch, numbers, numberTargets);
  }
}
