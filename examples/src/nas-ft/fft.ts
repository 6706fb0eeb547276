/** A radix-2 fast Fourier transform along one axis of a grid's block. A complex number is two adjacent cells. */
import type { Grid } from '@tutti/core';

function transformLine(cells: Float64Array, first: number, stride: number, length: number, roots: Float64Array): void {
  for (let i = 0; i < length; i++) {
    let reversed = 0;
    for (let bit = 1; bit < length; bit *= 2) reversed = 2 * reversed + Number((i & bit) !== 0);
    for (let part = 0; part < 2 && i < reversed; part++) {
      const [a, b] = [first + i * stride + part, first + reversed * stride + part];
      [cells[a], cells[b]] = [cells[b], cells[a]];
    }
  }
  for (let half = 1; half < length; half *= 2) {
    for (let k = 0; k < half; k++) {
      const cos = roots[(k * length) / half];
      const sin = roots[(k * length) / half + 1];
      for (let i = k; i < length; i += 2 * half) {
        const a = first + i * stride;
        const b = a + half * stride;
        const real = cos * cells[b] - sin * cells[b + 1];
        const imaginary = cos * cells[b + 1] + sin * cells[b];
        cells[b] = cells[a] - real;
        cells[b + 1] = cells[a + 1] - imaginary;
        cells[a] += real;
        cells[a + 1] += imaginary;
      }
    }
  }
}

/** The rank must hold the whole of that axis. `sign` is that of the exponent, and nothing is scaled. */
export function transform({ local, shape, strides }: Grid<'f64'>, axis: number, sign: 1 | -1): void {
  const length = shape[axis];
  const roots = Float64Array.from({ length }, (_, i) =>
    (i % 2 === 0 ? Math.cos : Math.sin)((sign * Math.PI * (i - (i % 2))) / length),
  );
  const [outer, inner] = [0, 1, 2].filter((other) => other !== axis);
  for (let j = 0; j < shape[outer]; j++)
    for (let i = 0; i < shape[inner]; i++)
      transformLine(local, j * strides[outer] + i * strides[inner], strides[axis], length, roots);
}
