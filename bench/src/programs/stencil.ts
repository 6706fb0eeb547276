/** Jacobi's five-point stencil on 128 x 128 cells. Edges are swapped at every step, and the change is summed at every tenth. */
import type { Communicator } from '@tutti/core';
import { Band } from './band.js';

const SIDE = 128;
const STEPS = 30_000;

function sweep({ rows, side, stride }: Band, from: Float64Array, to: Float64Array): number {
  let change = 0;
  for (let row = 1; row <= rows; row++) {
    for (let at = row * stride + 1, end = at + side; at < end; at++) {
      const value = 0.25 * (from[at - 1] + from[at + 1] + from[at - stride] + from[at + stride]);
      change += Math.abs(value - from[at]);
      to[at] = value;
    }
  }
  return change;
}

export async function stencil(comm: Communicator | undefined): Promise<() => Promise<number>> {
  const band = new Band(SIDE, comm);
  const fields = [await band.field((row, column) => 1 + ((7 * row + 13 * column) % 10)), await band.field(() => 0)];
  return async () => {
    let total = 0;
    for (let step = 0; step < STEPS; step++) {
      const { cells, grid } = fields[step % 2];
      if (grid !== undefined) await grid.exchange();
      const change = sweep(band, cells, fields[1 - (step % 2)].cells);
      if (step % 10 === 0) total += comm === undefined ? change : await comm.allReduce(change);
    }
    return total;
  };
}
