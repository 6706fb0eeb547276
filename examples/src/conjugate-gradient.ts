/**
 * Solves a Poisson problem on a square grid by conjugate gradients. Each rank applies the five-point stencil to the interior
 * of its block while the ghost cells travel, and then to the block's rim.
 * tutti run -n 4 examples/dist/conjugate-gradient.js
 */
import { init } from '@tutti/core';

const SIDE = 96;
const comm = await init();
const grid = await comm.grid('f64', [SIDE, SIDE], { ghosts: 1, corners: false });
const { local: direction, offset } = grid;
const [rows, columns] = grid.shape;
const [stride] = grid.strides;
// These have the grid's layout too, but need no ghosts, so they are plain arrays.
const [exact, solution, residual, product] = [0, 1, 2, 3].map(() => new Float64Array(direction.length));

/** Visits the cells of rows `top` up to `bottom`, and of columns `left` up to `right`. */
function eachCell(
  visit: (at: number, j: number, i: number) => void,
  top = 0,
  bottom = rows,
  left = 0,
  right = columns,
): void {
  for (let j = top; j < bottom; j++) for (let i = left; i < right; i++) visit(offset + j * stride + i, j, i);
}

function stencil(at: number): void {
  product[at] =
    4 * direction[at] - direction[at - 1] - direction[at + 1] - direction[at - stride] - direction[at + stride];
}

/** The ghosts beyond the grid's edge stay zero, which is the boundary condition. */
async function laplacian(): Promise<void> {
  const ghosts = grid.exchange();
  eachCell(stencil, 1, rows - 1, 1, columns - 1);
  await ghosts;
  for (const j of [0, rows - 1]) eachCell(stencil, j, j + 1);
  for (const i of [0, columns - 1]) eachCell(stencil, 1, rows - 1, i, i + 1);
}

function dot(a: Float64Array, b: Float64Array): Promise<number> {
  let sum = 0;
  eachCell((at) => {
    sum += a[at] * b[at];
  });
  return comm.allReduce(sum);
}

// The solution is x(S+1-x) y(S+1-y), whose second differences are known exactly.
const arch = (at: number): number => (at + 1) * (SIDE - at);
eachCell((at, j, i) => {
  const [y, x] = [arch(grid.start[0] + j), arch(grid.start[1] + i)];
  exact[at] = x * y;
  residual[at] = 2 * (x + y);
});
direction.set(residual);

let norm = await dot(residual, residual);
let iterations = 0;
for (const goal = norm * 1e-24; norm > goal; iterations++) {
  await laplacian();
  const alpha = norm / (await dot(direction, product));
  eachCell((at) => {
    solution[at] += alpha * direction[at];
    residual[at] -= alpha * product[at];
  });
  const previous = norm;
  norm = await dot(residual, residual);
  eachCell((at) => {
    direction[at] = residual[at] + (norm / previous) * direction[at];
  });
}

let error = 0;
eachCell((at) => {
  error = Math.max(error, Math.abs(solution[at] / exact[at] - 1));
});
error = await comm.allReduce(error, { op: 'max' });
if (comm.rank === 0)
  console.log(
    `${iterations} iterations on ${grid.ranks.join(' x ')} ranks, largest relative error ${error.toExponential(1)}`,
  );
await comm.close();
