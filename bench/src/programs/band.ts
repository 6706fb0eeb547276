/** A band of a square grid's rows, with one more row on each side for a neighbour's edge, and a border of zeros. */
import type { Communicator, Grid } from '@tutti/core';

export interface Field {
  readonly cells: Float64Array;
  /** Absent without a communicator. */
  readonly grid: Grid<'f64'> | undefined;
}

export class Band {
  readonly rows: number;
  readonly stride: number;

  /** Without a communicator it is the whole grid. */
  constructor(
    readonly side: number,
    private readonly comm: Communicator | undefined,
  ) {
    const { rank = 0, size = 1 } = comm ?? {};
    this.rows = Math.floor(side / size) + Number(rank < side % size);
    this.stride = side + 2;
  }

  /** `valueAt` takes a row and a column of the whole grid. */
  async field(valueAt: (row: number, column: number) => number): Promise<Field> {
    const { side, rows, stride } = this;
    const grid = await this.comm?.grid('f64', [side, side], { ghosts: 1, ranks: [0, 1], corners: false });
    const cells = grid?.local ?? new Float64Array((rows + 2) * stride);
    const first = grid?.start[0] ?? 0;
    for (let row = 0; row < rows; row++)
      for (let column = 0; column < side; column++)
        cells[(row + 1) * stride + column + 1] = valueAt(first + row, column);
    return { cells, grid };
  }
}
