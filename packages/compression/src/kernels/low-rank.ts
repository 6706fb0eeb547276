/** A row-major matrix and its two thin factors, each of which holds its `rank` vectors one after another. */
import type { Floats } from '../compressor.js';
import { eachTile, reserve, TILE, type Product } from './workspace.js';

/**
 * Runs one product of the matrix M with the factors L (`left`) and R (`right`). `leftFactor` sets L = M R,
 * `rightFactor` adds M' L to R, and `addProduct` and `subtractProduct` add L R' to M or subtract it.
 */
export function multiply(product: Product, matrix: Floats, left: Floats, right: Floats, rank: number): void {
  const width = matrix.BYTES_PER_ELEMENT;
  const rows = left.length / rank;
  const columns = right.length / rank;
  const band = Math.ceil(TILE / columns);
  const regions = [band * columns * width, left.byteLength, right.byteLength];
  const [space, kernels, tile, leftAt, rightAt] = reserve(matrix, ...regions);
  const changesMatrix = product === 'addProduct' || product === 'subtractProduct';
  space.load(leftAt, left);
  space.load(rightAt, right);
  const visit = (row: number, count: number): void => {
    space.load(tile, matrix, row * columns, count * columns);
    kernels[product](tile, leftAt + row * width, rightAt, count, columns, rank, rows);
    if (changesMatrix) space.store(tile, matrix, row * columns, count * columns);
  };
  eachTile(rows, visit, band);
  if (product === 'leftFactor') space.store(leftAt, left);
  if (product === 'rightFactor') space.store(rightAt, right);
}

function dot(a: Float64Array, b: Float64Array): number {
  let sum = 0;
  for (let i = 0; i < a.length; i++) sum += a[i] * b[i];
  return sum;
}

function shrink(vector: Float64Array, divisor: number): void {
  for (let i = 0; i < vector.length; i++) vector[i] /= divisor;
}

/**
 * Scales a vector to length 1 without overflow. Returns false if the vector is zero, which it leaves as it is, or is
 * not finite, in which case it ends up holding a NaN.
 */
export function normalize(vector: Float64Array): boolean {
  let largest = 0;
  for (let i = 0; i < vector.length; i++) largest = Math.max(largest, Math.abs(vector[i]));
  if (largest === 0) return false;
  shrink(vector, largest);
  shrink(vector, Math.sqrt(dot(vector, vector)));
  return Number.isFinite(largest);
}

/** What is left of a unit vector that lies in the span of the others is rounding noise, far below this. */
const DEPENDENT = 1e-12;

/**
 * Gram-Schmidt in f64. It runs twice, which makes the vectors orthogonal to the last bits. A vector that depends on
 * earlier ones becomes zero.
 */
export function orthonormalize(factor: Floats, rank: number): void {
  const length = factor.length / rank;
  const all = new Float64Array(factor);
  const basis: Float64Array[] = [];
  for (let k = 0; k < rank; k++) {
    const vector = all.subarray(k * length, (k + 1) * length);
    if (!normalize(vector)) continue;
    for (const other of [...basis, ...basis]) {
      const shared = dot(vector, other);
      for (let i = 0; i < length; i++) vector[i] -= shared * other[i];
    }
    const norm = Math.sqrt(dot(vector, vector));
    shrink(vector, norm < DEPENDENT ? Infinity : norm);
    basis.push(vector);
  }
  factor.set(all);
}
