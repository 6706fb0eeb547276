/** A network with one hidden layer. All its weights are one array: the hidden layer's, and then the output layer's. */
import { CLASSES, PIXELS, seeded, type Digit } from './digits.js';

const HIDDEN = 64;
const HIDDEN_BIASES = PIXELS * HIDDEN;
export const OUTPUT_WEIGHTS = HIDDEN_BIASES + HIDDEN;
const OUTPUT_BIASES = OUTPUT_WEIGHTS + CLASSES * HIDDEN;
export const WEIGHTS = OUTPUT_BIASES + CLASSES;

export class Network {
  readonly weights: Float32Array;
  private readonly hidden = new Float32Array(HIDDEN);
  private readonly probabilities = new Float32Array(CLASSES);

  constructor(seed: number) {
    const random = seeded(seed);
    this.weights = Float32Array.from(
      { length: WEIGHTS },
      (_, i) => (random() - 0.5) * (i < OUTPUT_WEIGHTS ? 0.15 : 0.5),
    );
  }

  /** Returns the likeliest class. */
  predict({ where, ink }: Digit): number {
    const { weights, hidden, probabilities } = this;
    hidden.set(weights.subarray(HIDDEN_BIASES, OUTPUT_WEIGHTS));
    for (let p = 0; p < where.length; p++) {
      for (let h = 0; h < HIDDEN; h++) hidden[h] += ink[p] * weights[where[p] * HIDDEN + h];
    }
    for (let h = 0; h < HIDDEN; h++) hidden[h] = Math.max(0, hidden[h]);
    let total = 0;
    for (let c = 0; c < CLASSES; c++) {
      let score = weights[OUTPUT_BIASES + c];
      for (let h = 0; h < HIDDEN; h++) score += hidden[h] * weights[OUTPUT_WEIGHTS + c * HIDDEN + h];
      const weight = Math.exp(score);
      probabilities[c] = weight;
      total += weight;
    }
    for (let c = 0; c < CLASSES; c++) probabilities[c] /= total;
    return probabilities.indexOf(Math.max(...probabilities));
  }

  /** Adds one digit's gradient of the cross-entropy to `gradient`, and returns its loss. */
  accumulate(digit: Digit, gradient: Float32Array): number {
    const { loss, hiddenError } = this.backThroughOutput(digit, gradient);
    this.backThroughHidden(digit, hiddenError, gradient);
    return loss;
  }

  /** Adds to the output layer's part of `gradient`, and returns each hidden unit's share of the error. */
  backThroughOutput(digit: Digit, gradient: Float32Array): { loss: number; hiddenError: Float32Array } {
    const { weights, hidden, probabilities } = this;
    const { label } = digit;
    const hiddenError = new Float32Array(HIDDEN);
    this.predict(digit);
    for (let c = 0; c < CLASSES; c++) {
      const error = probabilities[c] - (c === label ? 1 : 0);
      gradient[OUTPUT_BIASES + c] += error;
      for (let h = 0; h < HIDDEN; h++) {
        gradient[OUTPUT_WEIGHTS + c * HIDDEN + h] += error * hidden[h];
        if (hidden[h] > 0) hiddenError[h] += error * weights[OUTPUT_WEIGHTS + c * HIDDEN + h];
      }
    }
    return { loss: -Math.log(probabilities[label]), hiddenError };
  }

  backThroughHidden({ where, ink }: Digit, hiddenError: Float32Array, gradient: Float32Array): void {
    for (let h = 0; h < HIDDEN; h++) gradient[HIDDEN_BIASES + h] += hiddenError[h];
    for (let p = 0; p < where.length; p++) {
      for (let h = 0; h < HIDDEN; h++) gradient[where[p] * HIDDEN + h] += ink[p] * hiddenError[h];
    }
  }

  descend(gradient: Float32Array, rate: number): void {
    for (let i = 0; i < WEIGHTS; i++) this.weights[i] -= rate * gradient[i];
  }
}
