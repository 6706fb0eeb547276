/** The share of a gradient that a sparse compressor keeps. */
import { refuse } from '../checks.js';

export function checkRatio(where: string, ratio: unknown): number {
  if (typeof ratio === 'number' && ratio > 0 && ratio <= 1) return ratio;
  return refuse(where, 'ratio', 'a number above 0 and at most 1, such as 0.01 for 1%', ratio);
}

export function keptOf(ratio: number, length: number): number {
  return Math.ceil(ratio * length);
}
