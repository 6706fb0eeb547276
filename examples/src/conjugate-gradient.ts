/**
 * Solves a Poisson problem on a square grid by conjugate gradients. Each rank holds a band of rows, and swaps the
 * band's edges with its neighbours before each product.
 * tutti run -n 3 examples/dist/conjugate-gradient.js
 */
import { init } from '@tutti/core';

const SIDE = 96;
const comm = await init();
const [first, end] = [comm.rank, comm.rank + 1].map((rank) => Math.floor((SIDE * rank) / comm.size));
const cells = (end - first) * SIDE;

/** The band with one more row above and below: a neighbour's edge, or zeros at the boundary. */
const padded = comm.alloc('f64', cells + 2 * SIDE);
const rowAt = (start: number): Float64Array => padded.subarray(start, start + SIDE);
const up = comm.rank > 0 ? comm.rank - 1 : null;
const down = comm.rank + 1 < comm.size ? comm.rank + 1 : null;

async function laplacian(x: Float64Array): Promise<Float64Array> {
  padded.set(x, SIDE);
  await comm.sendRecv(rowAt(SIDE), rowAt(cells + SIDE), { to: up, from: down });
  await comm.sendRecv(rowAt(cells), rowAt(0), { to: down, from: up });
  return x.map((value, i) => {
    const sides = (i % SIDE > 0 ? x[i - 1] : 0) + (i % SIDE < SIDE - 1 ? x[i + 1] : 0);
    return 4 * value - sides - padded[i] - padded[i + 2 * SIDE];
  });
}

const dot = (a: Float64Array, b: Float64Array): Promise<number> =>
  comm.allReduce(a.reduce((sum, value, i) => sum + value * b[i], 0));

// The solution is x(S+1-x) y(S+1-y), whose second differences are known exactly.
const arch = (at: number): number => (at + 1) * (SIDE - at);
const onBand = (f: (x: number, y: number) => number): Float64Array =>
  Float64Array.from({ length: cells }, (_, i) => f(arch(i % SIDE), arch(first + Math.floor(i / SIDE))));
const exact = onBand((x, y) => x * y);

let solution: Float64Array = new Float64Array(cells);
let residual = onBand((x, y) => 2 * (x + y));
let direction = residual;
let norm = await dot(residual, residual);
let iterations = 0;
for (const goal = norm * 1e-24; norm > goal; iterations++) {
  const product = await laplacian(direction);
  const alpha = norm / (await dot(direction, product));
  solution = solution.map((value, i) => value + alpha * direction[i]);
  residual = residual.map((value, i) => value - alpha * product[i]);
  const previous = norm;
  norm = await dot(residual, residual);
  direction = residual.map((value, i) => value + (norm / previous) * direction[i]);
}

const error = await comm.allReduce(Math.max(...solution.map((value, i) => Math.abs(value / exact[i] - 1))), {
  op: 'max',
});
if (comm.rank === 0)
  console.log(`${iterations} iterations on ${comm.size} ranks, largest relative error ${error.toExponential(1)}`);
await comm.close();
