/** A band of a square grid's rows, with one more row on each side for a neighbour's edge, and a border of zeros. */
import type { Communicator } from '@tutti/core';

export class Band {
  readonly first: number;
  readonly rows: number;
  readonly stride: number;

  /** Without a communicator it is the whole grid. */
  constructor(
    readonly side: number,
    private readonly comm: Communicator | undefined,
  ) {
    const { rank = 0, size = 1 } = comm ?? {};
    this.first = Math.floor((side * rank) / size);
    this.rows = Math.floor((side * (rank + 1)) / size) - this.first;
    this.stride = side + 2;
  }

  /** `valueAt` takes a row and a column of the whole grid. */
  field(valueAt: (row: number, column: number) => number): Float64Array {
    const length = (this.rows + 2) * this.stride;
    const field = this.comm?.alloc('f64', length) ?? new Float64Array(length);
    for (let row = 0; row < this.rows; row++)
      for (let column = 0; column < this.side; column++)
        field[(row + 1) * this.stride + column + 1] = valueAt(this.first + row, column);
    return field;
  }

  private row(field: Float64Array, row: number): Float64Array {
    return field.subarray(row * this.stride, (row + 1) * this.stride);
  }

  /** Swaps edges with both neighbours. Even ranks start below and odd ones above, so each pair meets at once. */
  async swapEdges(field: Float64Array): Promise<void> {
    const { rank, size } = this.comm!;
    for (let turn = 0; turn < 2; turn++) {
      const isBelow = (rank + turn) % 2 === 0;
      const peer = isBelow ? rank + 1 : rank - 1;
      if (peer < 0 || peer === size) continue;
      const edge = this.row(field, isBelow ? this.rows : 1);
      await this.comm!.sendRecv(edge, this.row(field, isBelow ? this.rows + 1 : 0), { to: peer, from: peer });
    }
  }
}
