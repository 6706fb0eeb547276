/** What a rank sends in one round of a `shuffle`: for each other rank, a block with a piece of every column. */
import { bytesAt } from '../../data/bytes.js';
import type { Batches } from './batches.js';
import { NumberColumn, padded, type Column } from './column.js';
import { StringColumn, type Piece, type Rows } from './strings.js';

export class Parcel {
  /** For each rank, its rows and the bytes of its block. */
  readonly counts: Int32Array;
  readonly lengths: number[] = [];
  /** By rank and then by column. A piece of numbers is only its length until it is written. */
  private readonly pieces: (Piece | number)[][] = [];
  /** Absent if there are no strings. */
  private readonly lists: Rows[] | undefined;

  /** `batch` is absent once this rank has sent all its rows. */
  constructor(
    private readonly columns: readonly Column[],
    private readonly batches: Batches,
    private readonly batch: number | undefined,
    private readonly rank: number,
    size: number,
  ) {
    const counts = (this.counts = batch === undefined ? new Int32Array(size) : batches.counts[batch]);
    if (batch !== undefined && columns.some((column) => column instanceof StringColumn))
      this.lists = batches.list(batch);
    for (let to = 0; to < size; to++) {
      const pieces = (to === rank || counts[to] === 0 ? [] : columns).map((column) =>
        column instanceof StringColumn ? column.pack(this.lists![to]) : padded(counts[to] * column.rowBytes),
      );
      this.pieces.push(pieces);
      this.lengths.push(pieces.reduce((sum: number, one) => sum + (typeof one === 'number' ? one : one.bytes), 0));
    }
  }

  /** Fills the blocks, and copies the rows that stay on this rank to the result, from its row `at`. */
  write(blocks: Uint8Array, at: number): void {
    const { columns, batch, rank, counts } = this;
    if (batch === undefined) return;
    const targets = columns.map((): Uint8Array[] => []);
    let offset = 0;
    this.pieces.forEach((pieces, to) =>
      pieces.forEach((piece, k) => {
        if (typeof piece === 'number') targets[k][to] = bytesAt(blocks, offset, piece);
        else piece.write(blocks, offset);
        offset += typeof piece === 'number' ? piece : piece.bytes;
      }),
    );
    columns.forEach((column, k) => {
      if (column instanceof NumberColumn) targets[k][rank] = column.place(at, counts[rank]);
      else (column as StringColumn).keep(this.lists![rank], at);
    });
    const numbers = columns.filter((column) => column instanceof NumberColumn);
    const places = targets.filter((_, k) => columns[k] instanceof NumberColumn);
    if (numbers.length > 0) this.batches.deal(batch, numbers, places);
  }
}
