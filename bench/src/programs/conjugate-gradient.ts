/** Conjugate gradients for Poisson's equation on 256 x 256 cells: a swap of edges and two sums at every step. */
import type { Communicator } from '@tutti/core';
import { Band } from './band.js';

const SIDE = 256;
const SOLVES = 6;
const STEPS = 500;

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

/** Moves the solution along the direction. Returns the new residual's squared norm. */
function advance(
  { rows, stride }: Band,
  alpha: number,
  [solution, residual, direction, image]: Float64Array[],
): number {
  let norm = 0;
  for (let at = stride, end = (rows + 1) * stride; at < end; at++) {
    solution[at] += alpha * direction[at];
    residual[at] -= alpha * image[at];
    norm += residual[at] * residual[at];
  }
  return norm;
}

function turn({ rows, stride }: Band, beta: number, direction: Float64Array, residual: Float64Array): void {
  for (let at = stride, end = (rows + 1) * stride; at < end; at++) direction[at] = residual[at] + beta * direction[at];
}

function squaredNorm(field: Float64Array): number {
  let norm = 0;
  for (let at = 0; at < field.length; at++) norm += field[at] * field[at];
  return norm;
}

export async function conjugateGradient(comm: Communicator | undefined): Promise<() => Promise<number>> {
  const band = new Band(SIDE, comm);
  const { cells: load } = await band.field((row, column) => 1 + ((7 * row + 13 * column) % 10));
  const all = await Promise.all([0, 1, 2, 3].map(() => band.field(() => 0)));
  const fields = all.map(({ cells }) => cells);
  const { grid } = all[2];
  const [solution, residual, direction, image] = fields;
  return async () => {
    let total = 0;
    for (let solve = 0; solve < SOLVES; solve++) {
      solution.fill(0);
      residual.set(load);
      direction.set(load);
      let norm = squaredNorm(residual);
      if (comm !== undefined) norm = await comm.allReduce(norm);
      for (let step = 0; step < STEPS; step++) {
        if (grid !== undefined) await grid.exchange();
        const dot = laplacian(band, direction, image);
        const alpha = norm / (comm === undefined ? dot : await comm.allReduce(dot));
        const previous = norm;
        norm = advance(band, alpha, fields);
        if (comm !== undefined) norm = await comm.allReduce(norm);
        turn(band, norm / previous, direction, residual);
      }
      total += squaredNorm(solution);
    }
    return comm === undefined ? total : comm.allReduce(total);
  };
}
