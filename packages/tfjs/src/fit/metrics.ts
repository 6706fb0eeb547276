/**
 * The loss and the metrics over all the ranks' examples.
 *
 * Most metrics are means over examples, so the ranks' values are averaged. Precision is not, and nor need a function of
 * the user's be. For those, the ranks exchange their batches' targets and outputs, and each takes the metric of them all.
 */
import { concat, mean, scalar, tidy, type Tensor } from '@tensorflow/tfjs-core';
import type { BatchFunction, Measure, Trainer } from '../layers-model.js';
import { load, store, type StoredTensor } from '../state/stored-tensor.js';
import { shadow } from './shadow.js';

/** The loss and the metrics, as means over some examples. */
export interface Means {
  readonly examples: number;
  readonly values: readonly number[];
}

export const NO_MEANS: Means = { examples: 0, values: [] };

export function combine(parts: readonly Means[]): Means {
  const counted = parts.filter(({ examples }) => examples > 0);
  const examples = counted.reduce((sum, part) => sum + part.examples, 0);
  const meanOf = (i: number): number =>
    counted.reduce((sum, part) => sum + part.values[i] * part.examples, 0) / examples;
  return { examples, values: counted[0]?.values.map((_, i) => meanOf(i)) ?? [] };
}

/** One batch's targets and outputs, by the number of the model's output, for those that a joint metric reads. */
export type Predictions = Record<number, readonly [targets: StoredTensor, outputs: StoredTensor]>;

/** The metrics that have to see all the ranks' batches together. */
export class JointMetrics {
  /** Their positions in `metricsTensors`. */
  private readonly positions: readonly number[];

  constructor(private readonly trainer: Trainer) {
    const { metrics, metricsTensors, outputNames } = trainer;
    const given = [metrics ?? []]
      .flat()
      .flatMap((one) => (typeof one === 'object' ? Object.values(one).flat() : [one]));
    // Of the metrics that TensorFlow.js knows by name, only precision is not a mean.
    const isJoint = (metric: Measure, i: number): boolean =>
      given.includes(metric) || /(^|_)precision$/.test(trainer.metricsNames[1 + i]);
    const losses = outputNames.length > 1 ? outputNames.length : 0;
    this.positions = metricsTensors.flatMap(([metric], i) => (i >= losses && isJoint(metric, i) ? [i] : []));
  }

  get isEmpty(): boolean {
    return this.positions.length === 0;
  }

  /** Runs a batch, in which the joint metrics are 0, and puts what they would have read in `into`. */
  record(run: BatchFunction, data: Tensor[], into: Predictions): Tensor[] {
    if (this.isEmpty) return run(data);
    const metricsTensors = this.trainer.metricsTensors.map(([metric, output], i) => {
      const recorder: Measure = (targets, outputs) => {
        into[output] ??= [store(targets), store(outputs)];
        return scalar(0);
      };
      return [this.positions.includes(i) ? recorder : metric, output];
    });
    const undo = shadow(this.trainer, { metricsTensors });
    try {
      return run(data);
    } finally {
      undo();
    }
  }

  /**
   * The joint metrics of the ranks' batches. Batches of other shapes, such as sequences of other lengths, cannot be one
   * batch, and count as batches in turn would.
   */
  measure(batches: readonly Predictions[]): Means {
    const byShape = new Map<string, Predictions[]>();
    for (const batch of batches) {
      const tensors = Object.values(batch).flat();
      if (tensors.length === 0) continue;
      const key = tensors.map(({ dtype, shape }) => `${dtype} ${shape.slice(1).join()}`).join();
      byShape.set(key, [...(byShape.get(key) ?? []), batch]);
    }
    return combine([...byShape.values()].map((alike) => this.measureAlike(alike)));
  }

  private measureAlike(batches: readonly Predictions[]): Means {
    const values = this.positions.map((position) => {
      const [metric, output] = this.trainer.metricsTensors[position];
      const joined = (side: number): Tensor => concat(batches.map((batch) => load(batch[output][side])));
      return tidy(() => mean(metric(joined(0), joined(1))).dataSync()[0]);
    });
    return { examples: batches.reduce((sum, batch) => sum + Object.values(batch)[0][0].shape[0], 0), values };
  }

  /**
   * Puts the joint metrics from `measure` among the other values. `losses` is how many of `values` come before the
   * metrics.
   */
  merge({ examples, values }: Means, losses: number, joint: Means): Means {
    return { examples, values: values.map((value, i) => joint.values[this.positions.indexOf(i - losses)] ?? value) };
  }
}
