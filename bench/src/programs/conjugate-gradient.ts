/** Conjugate gradients for Poisson's equation on 256 x 256 cells: a swap of edges and two sums at every step. */
import type { Communicator } from '@tutti/core';
import { Band } from './grid.js';

const [SIDE, SOLVES, STEPS] = [256, 6, 500];

/** Returns the dot product of `x` and its image. */
function laplacian({ rows, side, stride }: Band, x: Float64Array, image: Float64Array): number {
  let dot = 0;
  for (let row = 1; row <= rows; row++) {
    for (let at = row * stride + 1, end = at + side; at < end; at++) {
      image[at] = 4 * x[at] - x[at - 1] - x[at + 1] - x[at - stride] - x[at + stride];
      dot += x[at] * image[at];
    }
  }
  return dot;
}

/** Sets `y` to `a * y + b * x`, and returns its squared norm. */
function combine({ rows, stride }: Band, a: number, y: Float64Array, b: number, x: Float64Array): number {
  let norm = 0;
  for (let at = stride, end = (rows + 1) * stride; at < end; at++) {
    const value = a * y[at] + b * x[at];
    y[at] = value;
    norm += value * value;
  }
  return norm;
}

export function conjugateGradient(comm: Communicator | undefined): () => Promise<number> {
  const band = new Band(SIDE, comm);
  const load = band.field((row, column) => 1 + ((7 * row + 13 * column) % 10));
  const [solution, residual, direction, image] = [0, 1, 2, 3].map(() => band.field(() => 0));
  return async () => {
    let total = 0;
    for (let solve = 1; solve <= SOLVES; solve++) {
      solution.fill(0);
      combine(band, 0, direction, solve, load);
      let norm = combine(band, 0, residual, solve, load);
      if (comm !== undefined) norm = await comm.allReduce(norm);
      for (let step = 0; step < STEPS; step++) {
        if (comm !== undefined) await band.swapEdges(direction);
        const dot = laplacian(band, direction, image);
        const alpha = norm / (comm === undefined ? dot : await comm.allReduce(dot));
        const previous = norm;
        combine(band, 1, solution, alpha, direction);
        norm = combine(band, 1, residual, -alpha, image);
        if (comm !== undefined) norm = await comm.allReduce(norm);
        combine(band, norm / previous, direction, 1, residual);
      }
      total += combine(band, 1, solution, 0, load);
    }
    return comm === undefined ? total : comm.allReduce(total);
  };
}
