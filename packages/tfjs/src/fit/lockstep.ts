/** The arithmetic of one training call: what the ranks exchange at each step and at each epoch's end. */
import {
  dispose,
  keep,
  reshape,
  tensor,
  tidy,
  type Optimizer,
  type Tensor,
  type Variable,
} from '@tensorflow/tfjs-core';
import type { Collectives } from '@tutti/core';
import { Averaging, type AverageOptions } from '../average-gradients.js';
import { weightsOf, type BatchFunction, type Model, type Trainer } from '../layers-model.js';
import { arrayFor, assign, type Entry, type Named, type SharedOptions } from '../tensors.js';
import { Meetings } from './meetings.js';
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

export function averagingOf(where: string, trainer: Trainer, options: AverageOptions): Averaging {
  const entries = trainer.collectedTrainableWeights.map((weight, i): Entry<Tensor> => ({
    key: String(i),
    name: weight.name,
    path: weight.name,
    value: weight.read(),
  }));
  return new Averaging(where, entries, options);
}

export class Lockstep {
  readonly meetings: Meetings;
  private readonly shared: SharedOptions;
  private averaging!: Averaging;
  /** The weights that no gradient changes, each with its data as the ranks last agreed on it. */
  private untrained: { readonly variable: Variable; agreed: object }[] = [];
  /** Those of this rank's batch, in the order of the trained weights. */
  private gradients: (Tensor | undefined)[] = [];
  private examples = 0;
  private examplesInEpoch = 0;

  constructor(
    private readonly method: string,
    private readonly comm: Collectives,
    private readonly trainer: Trainer,
    private readonly options: AverageOptions,
  ) {
    const { label, signal, timeoutMs } = options;
    this.shared = { label, signal, timeoutMs };
    this.meetings = new Meetings(method, comm, this.shared);
  }

  /** Checks that the ranks are about to do the same. The model may have been compiled again since `distribute`. */
  async begin(model: Model, call: string): Promise<void> {
    const { trainer } = this;
    this.averaging = averagingOf(this.method, trainer, this.options);
    const [weights, trained] = [weightsOf(model), new Set(trainer.collectedTrainableWeights)];
    const frozen = weights.flatMap((weight, i) => (trained.has(weight) ? [] : [i]));
    this.untrained = frozen.map((i) => weights[i].read()).map((variable) => ({ variable, agreed: variable.dataId }));
    const metrics = trainer.getDedupedMetricsNames().length - 1;
    const optimizer = trainer.optimizer.getClassName();
    await this.meetings.meet(
      `${call}, by ${optimizer}, with ${metrics} metrics and the weights [${frozen.join(', ')}] not trained`,
      null,
    );
  }

  /** Runs TensorFlow.js's step, which cannot wait, but keeps the gradients from the optimizer until `update`. */
  differentiate(train: BatchFunction, data: Tensor[]): Tensor[] {
    const undo = shadow(this.trainer.optimizer, {
      applyGradients: (given: Named<Tensor | null | undefined>[]) => {
        // The caller disposes its own. A reshape shares their values.
        this.gradients = given.map(({ tensor: one }) => (one ? keep(reshape(one, one.shape)) : undefined));
      },
    });
    try {
      this.examples = data[0].shape[0];
      return train(data);
    } finally {
      undo();
    }
  }

  /**
   * Applies the gradient of all the ranks' examples together, and resolves to their means. `values` are those of this
   * rank's batch. A rank that has differentiated none counts for nothing, and takes the update too.
   */
  async update(values: readonly number[]): Promise<Means> {
    const { comm, averaging, examples } = this;
    const own = await Promise.all(this.gradients.map(async (gradient) => gradient?.data<'float32'>()));
    this.discard();
    const absent = own.flatMap((gradient, i) => (gradient === undefined ? [i] : []));
    const reports = await this.meetings.meet('at a step', { examples, values, absent });
    const means = combine(reports);
    if (means.examples === 0) return means;
    this.examplesInEpoch += examples;

    const all = new Float32Array(averaging.length);
    if (examples > 0) own.forEach((gradient, i) => gradient && all.set(gradient, averaging.placed[i].start));
    // Exactly 1 where the batches are equal.
    const share = (examples * comm.size) / means.examples;
    if (share !== 1) for (let i = 0; i < all.length; i++) all[i] *= share;
    await averaging.run(comm, all, () => undefined);

    const lacking = reports.filter((report) => report.examples > 0).map((report) => new Set(report.absent));
    tidy(() => {
      const averages = averaging.placed.map(({ value, start, end }, i) => ({
        name: (value as Variable).name,
        tensor: lacking.every((set) => set.has(i)) ? null : tensor(all.subarray(start, end), value!.shape),
      }));
      this.trainer.optimizer.applyGradients(averages as Parameters<Optimizer['applyGradients']>[0]);
    });
    return means;
  }

  /**
   * Makes the weights that are not trained agree. Only those that some rank has assigned travel, so a frozen layer costs
   * nothing. A float becomes its mean over those ranks, by their examples. Any other takes the first one's value.
   */
  async reconcile(): Promise<void> {
    const { comm, untrained } = this;
    const weight = Math.max(1, this.examplesInEpoch);
    this.examplesInEpoch = 0;
    if (untrained.length === 0) return;
    const changed = untrained.flatMap(({ variable, agreed }, i) => (variable.dataId === agreed ? [] : [i]));
    const own = new Map(await Promise.all(changed.map(async (i) => [i, await untrained[i].variable.data()] as const)));
    const reports = await this.meetings.meet("at an epoch's weights", { weight, changed });

    const parts = untrained.flatMap(({ variable }, i) => {
      let ranks = reports.flatMap((report, rank) => (report.changed.includes(i) ? [rank] : []));
      if (ranks.length === 0) return [];
      if (variable.dtype !== 'float32') ranks = ranks.slice(0, 1);
      // In f64, where the mean of equal floats is that float.
      const sums = new Float64Array(variable.size);
      if (ranks.includes(comm.rank)) own.get(i)!.forEach((value, at) => (sums[at] = value * weight));
      return [{ variable, sums, total: ranks.reduce((sum, rank) => sum + reports[rank].weight, 0) }];
    });
    if (parts.length === 0) return;
    await comm.allReduceBucketed(
      parts.map(({ sums }) => sums),
      this.shared,
    );
    for (const { variable, sums, total } of parts)
      assign(variable, new (arrayFor(variable))(sums.map((sum) => sum / total)));
    for (const one of untrained) one.agreed = one.variable.dataId;
  }

  /** Forgets this rank's batch. */
  discard(): void {
    dispose(this.gradients);
    this.gradients = [];
    this.examples = 0;
  }
}
