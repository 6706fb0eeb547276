// The arithmetic of healing.js, and what it comes to by a plain loop.
export const LENGTH = 5000;

/** The map is chaotic, so a step that is lost, repeated or given to the wrong rank changes the result. */
export const gradientOf = (weights, step, rank) => weights.map((w, i) => Math.sin(3 * w + i + step) / (rank + 1));

export function undisturbed(steps, size) {
  let weights = new Float32Array(8);
  for (let step = 0; step < steps; step++) {
    const gradients = Array.from({ length: size }, (_, rank) => gradientOf(weights, step, rank));
    weights = gradients.reduce((sum, next) => sum.map((one, i) => one + next[i]));
  }
  return { size, weights: [...weights] };
}
