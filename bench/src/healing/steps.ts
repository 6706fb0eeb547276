/** The arithmetic of the job that is killed. It is chaotic, so a step that is lost or repeated changes every later one. */
import { createHash } from 'node:crypto';

export const LENGTH = 4096;

export const gradientOf = (weights: Float32Array, step: number, rank: number): Float32Array =>
  weights.map((weight, i) => Math.sin(3 * weight + i + step) / (rank + 1));

export const digestOf = (weights: Float32Array): string => createHash('sha256').update(weights).digest('hex');

/** What a job that is left alone comes to, by a plain loop. */
export function undisturbed(steps: number, size: number): string {
  let weights: Float32Array = new Float32Array(LENGTH);
  for (let step = 0; step < steps; step++) {
    const gradients = Array.from({ length: size }, (_, rank) => gradientOf(weights, step, rank));
    weights = gradients.reduce((sum, next) => sum.map((one, i) => one + next[i]));
  }
  return digestOf(weights);
}
