// Some rows of a Gray-Scott system on a torus. A cell is a pair of concentrations, and there is a spare row at each edge.
import { WIDTH } from './world.js';

const FEED = 0.0545;
const KILL = 0.062;
const ROW = 2 * WIDTH;

export class Strip {
  private cells: Float32Array;
  private next: Float32Array;

  constructor(
    private readonly first: number,
    readonly rows: number,
  ) {
    this.cells = new Float32Array((rows + 2) * ROW).map((_, i) => (i % 2 === 0 ? 1 : 0));
    this.next = this.cells.slice();
  }

  /** Rows -1 and `rows` hold the neighbours' edges. */
  row(y: number): Float32Array {
    return this.cells.subarray((y + 1) * ROW, (y + 2) * ROW);
  }

  /** Drops a spot of the second substance at a point of the whole picture. */
  seed(x: number, y: number): void {
    for (let row = 0; row < this.rows; row++) {
      for (let column = 0; column < WIDTH; column++) {
        if (Math.hypot(column - x, this.first + row - y) < 5) this.row(row).set([0.5, 0.25], 2 * column);
      }
    }
  }

  step(): void {
    const { cells, next } = this;
    for (let start = ROW; start <= this.rows * ROW; start += ROW) {
      for (let at = start; at < start + ROW; at += 2) {
        const left = at === start ? at + ROW - 2 : at - 2;
        const right = at === start + ROW - 2 ? start : at + 2;
        const u = cells[at];
        const v = cells[at + 1];
        const aroundU = cells[left] + cells[right] + cells[at - ROW] + cells[at + ROW];
        const aroundV = cells[left + 1] + cells[right + 1] + cells[at - ROW + 1] + cells[at + ROW + 1];
        next[at] = u + 0.2 * (aroundU - 4 * u) - u * v * v + FEED * (1 - u);
        // The last term keeps empty cells clear of subnormal numbers, which are slow.
        next[at + 1] = v + 0.1 * (aroundV - 4 * v) + u * v * v - (FEED + KILL) * v + 1e-12;
      }
    }
    [this.cells, this.next] = [next, cells];
  }

  /** Writes a shade for each cell. */
  draw(shades: Uint8Array): void {
    for (let i = 0; i < shades.length; i++) shades[i] = Math.min(255, 620 * this.cells[ROW + 2 * i + 1]);
  }
}
