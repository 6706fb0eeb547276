/** What each compressor gives, by plain loops and a full sort. Arrays are plain, and `round` is the working precision. */
import type { DType } from '@tutti/core';
import { store, valueOf } from './arithmetic.js';

type Round = (value: number) => number;
/** Compresses values and decompresses them again. */
export type Lossy = (values: number[]) => number[];

interface Outcome {
  readonly result: number[];
  /** What each rank has not sent. */
  readonly residuals: number[][];
}

/** Keeps the values of largest magnitude, as top-k does, and zeroes the others. */
export function largest(values: number[], ratio: number): number[] {
  const order = [...values.keys()].sort((a, b) => Math.abs(values[b]) - Math.abs(values[a]) || a - b);
  const kept = new Set(order.slice(0, Math.ceil(ratio * values.length)));
  return values.map((value, i) => (kept.has(i) ? value : 0));
}

/** Rounds values to a narrow float. */
export const rounded = (values: number[], dtype: DType): number[] =>
  values.map((value) => Number(valueOf(dtype, store(dtype, value))));

function nearestEven(value: number): number {
  const near = Math.round(value);
  return near - value === 0.5 && near % 2 !== 0 ? near - 1 : near;
}

/** Quantised in blocks of 128, and back. */
export function quantized(values: number[], bits: number, round: Round): number[] {
  const levels = 2 ** (bits - 1) - 1;
  const scales: number[] = [];
  values.forEach((value, i) => {
    scales[i >> 7] = Math.max(scales[i >> 7] ?? 0, Math.abs(value));
  });
  return values.map((value, i) => {
    const scale = scales[i >> 7];
    return scale === 0 ? 0 : round(round(nearestEven(round(round(value / scale) * levels)) / levels) * scale);
  });
}

const minus = (a: number[], b: number[], round: Round): number[] => a.map((value, i) => round(value - b[i]));

/** Each rank's values pass through `lossy`, and are added in rank order. */
export function once(inputs: number[][], lossy: Lossy, divisor: number, round: Round): Outcome {
  const sent = inputs.map(lossy);
  return {
    result: inputs[0].map((_, i) => round(sent.reduce((sum, values) => round(sum + values[i]), 0) / divisor)),
    residuals: inputs.map((values, rank) => minus(values, sent[rank], round)),
  };
}

/**
 * As `once`, for each rank's slice. The slice's sum then passes through `lossy` again, and what that loses goes into
 * the residual of the slice's owner.
 */
export function twice(inputs: number[][], lossy: Lossy, divisor: number, round: Round): Outcome {
  const share = Math.ceil(inputs[0].length / inputs.length);
  const slices = inputs.map((_, owner) => {
    const parts = inputs.map((values) => values.slice(owner * share, (owner + 1) * share));
    const { result: sum, residuals } = once(parts, lossy, divisor, round);
    const result = lossy(sum).map((value) => value + 0);
    const lost = minus(sum, result, round);
    residuals[owner] = residuals[owner].map((value, i) => round(value + round(lost[i] * divisor)));
    return { result, residuals };
  });
  return {
    result: slices.flatMap(({ result }) => result),
    residuals: inputs.map((_, rank) => slices.flatMap(({ residuals }) => residuals[rank])),
  };
}

const dot = (a: number[], b: number[]): number => a.reduce((sum, value, i) => sum + value * b[i], 0);

/** One step of PowerSGD in f64, from the vectors of the right factor. */
export function powerStep(inputs: number[][], right: number[][]): Outcome & { right: number[][] } {
  const columns = right[0].length;
  const rowsOf = (values: number[]): number[][] =>
    Array.from({ length: values.length / columns }, (_, row) => values.slice(row * columns, (row + 1) * columns));
  const sum = inputs[0].map((_, i) => inputs.reduce((total, values) => total + values[i], 0));
  const left: number[][] = [];
  for (const vector of right) {
    let next = rowsOf(sum).map((row) => dot(row, vector));
    for (const other of left) {
      const shared = dot(next, other);
      next = next.map((value, i) => value - shared * other[i]);
    }
    const norm = Math.hypot(...next);
    left.push(next.map((value) => value / norm));
  }
  const rightOf = (values: number[]): number[][] => {
    const rows = rowsOf(values);
    return left.map((weights) => rows[0].map((_, c) => rows.reduce((total, row, r) => total + weights[r] * row[c], 0)));
  };
  const projected = (values: number[]): number[] => {
    const factor = rightOf(values);
    const entry = (i: number): number =>
      left.reduce((total, l, k) => total + l[Math.floor(i / columns)] * factor[k][i % columns], 0);
    return values.map((_, i) => entry(i));
  };
  return {
    result: projected(sum),
    residuals: inputs.map((values) => minus(values, projected(values), Number)),
    right: rightOf(sum),
  };
}
