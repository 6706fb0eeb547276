/** The arithmetic of one training call: what the ranks exchange at each step and at each epoch's end. */
import {
  dispose,
  keep,
  reshape,
  scalar,
  tensor,
  tidy,
  type Optimizer,
  type Tensor,
  type Variable,
} from '@tensorflow/tfjs-core';
import type { Collectives } from '@tutti/core';
import { Averaging, lengthOf, layOut, type AverageOptions } from '../averaging.js';
import type { GradientSpan } from '../compressed.js';
import { weightsOf, type BatchFunction, type Model, type Trainer } from '../layers-model.js';
import { arrayFor, assign, type Entry, type Named, type SharedOptions } from '../tensors.js';
import { SyncPoints } from './sync-points.js';
import { combine, JointMetrics, type Means, type Predictions } from './metrics.js';
import { lossesOf, metricsOf, type Replica } from './replica.js';
import { shadow } from './shadow.js';

/** Throws for an option that does not suit the trained weights. */
export function averagingOf(where: string, trainer: Trainer, options: AverageOptions): [Averaging, GradientSpan[]] {
  const weights = trainer.collectedTrainableWeights;
  const entries = weights.map(({ name }, i): Entry => ({ key: String(i), name, path: name, value: undefined }));
  const averaging = new Averaging(where, entries, options);
  const spans = layOut(weights.map((weight) => weight.read().shape));
  averaging.stretchesFor(spans);
  return [averaging, spans];
}

/** What a rank says of its copy of the model at a sync point. */
interface ReplicaReport {
  readonly facts: readonly string[];
  readonly isTouched: boolean;
}

export class Lockstep {
  readonly syncPoints: SyncPoints;
  readonly joint: JointMetrics;
  private readonly shared: SharedOptions;
  private readonly losses: string;
  private averaging!: Averaging;
  private spans!: readonly GradientSpan[];
  private hasBegun = false;
  /** The weights that no gradient changes, each with its data as the ranks last agreed on it. */
  private untrained: { readonly variable: Variable; agreed: object }[] = [];
  /** The gradients of this rank's batch, in the order of the trained weights. */
  private gradients: (Tensor | undefined)[] = [];
  private predictions: Predictions = {};
  private examples = 0;
  private examplesInEpoch = 0;

  constructor(
    private readonly method: string,
    private readonly comm: Collectives,
    private readonly trainer: Trainer,
    private readonly replica: Replica,
    private readonly options: AverageOptions,
  ) {
    const { label, signal, timeoutMs } = options;
    this.shared = { label, signal, timeoutMs };
    this.syncPoints = new SyncPoints(method, comm, this.shared);
    this.joint = new JointMetrics(trainer);
    this.losses = lossesOf(trainer);
  }

  /** Checks that the ranks are about to do the same, from the same state. Either may have changed since `distribute`. */
  async begin(model: Model, call: string): Promise<void> {
    const { trainer, replica } = this;
    [this.averaging, this.spans] = averagingOf(this.method, trainer, this.options);
    const weights = weightsOf(model);
    const trained = new Set(trainer.collectedTrainableWeights);
    const frozen = weights.flatMap((weight, i) => (trained.has(weight) ? [] : [i]));
    this.untrained = frozen.map((i) => weights[i].read()).map((variable) => ({ variable, agreed: variable.dataId }));
    const facts = [
      `${weights.length} weights, with [${frozen.join(', ')}] not trained`,
      metricsOf(trainer),
      ...replica.settings(trainer),
    ];
    // A fit is long enough to afford reading everything, which also finds values that were changed in place.
    const isTouched = this.method !== 'trainOnBatch' || replica.isTouched(trainer, true);
    await this.compare(await this.syncPoints.exchange(call, { facts, isTouched }), true);
    this.hasBegun = true;
  }

  /** Throws `ERR_MISMATCH` on every rank unless their copies of the model are alike. */
  private async compare(reports: readonly ReplicaReport[], withUntrained: boolean): Promise<void> {
    const { syncPoints, replica, trainer } = this;
    syncPoints.compare(reports.map(({ facts }) => facts));
    if (!reports.some(({ isTouched }) => isTouched)) return;
    syncPoints.compare(
      await syncPoints.exchange('comparing the weights', await replica.contents(trainer, withUntrained)),
    );
    replica.markAgreed(trainer);
  }

  /** Runs TensorFlow.js's step, which cannot wait, but keeps the gradients from the optimizer until `update`. */
  differentiate(train: BatchFunction, data: Tensor[]): Tensor[] {
    // Some layers, such as batch normalisation, cannot take an empty batch. It counts as none.
    if (data[0].shape[0] === 0) return this.trainer.metricsNames.map(() => scalar(NaN));
    const undo = shadow(this.trainer.optimizer, {
      applyGradients: (given: Named<Tensor | null | undefined>[]) => {
        // TensorFlow.js disposes the gradients that it passes here. A reshape keeps their values without a copy.
        this.gradients = given.map(({ tensor: one }) => (one ? keep(reshape(one, one.shape)) : undefined));
      },
    });
    try {
      this.examples = data[0].shape[0];
      return this.joint.record(train, data, this.predictions);
    } finally {
      undo();
    }
  }

  /**
   * Applies the gradient of all the ranks' examples together, and resolves to the loss and metrics over them. `values`
   * are the loss and metrics of this rank's batch. A rank without a batch contributes nothing, but applies the update
   * too.
   */
  async update(values: readonly number[]): Promise<Means> {
    const { comm, trainer, replica, averaging, spans, examples, predictions } = this;
    const own = await Promise.all(this.gradients.map(async (gradient) => gradient?.data<'float32'>()));
    this.discard();
    const absent = own.flatMap((gradient, i) => (gradient === undefined ? [i] : []));
    // Since the last step, a callback may have changed anything.
    const facts = [this.losses, ...replica.settings(trainer)];
    const isTouched = replica.isTouched(trainer, false);
    const reports = await this.syncPoints.exchange('at a step', {
      examples,
      values,
      absent,
      predictions,
      facts,
      isTouched,
    });
    await this.compare(reports, false);
    const means = combine(reports);
    if (means.examples === 0) return means;
    this.examplesInEpoch += examples;

    const all = new Float32Array(lengthOf(spans));
    if (examples > 0) own.forEach((gradient, i) => gradient && all.set(gradient, spans[i].start));
    // This rank's weight in the average. It is exactly 1 where the batches are equal.
    const share = (examples * comm.size) / means.examples;
    if (share !== 1) for (let i = 0; i < all.length; i++) all[i] *= share;
    await averaging.compose(comm, (inner) => averaging.rounds(inner, spans, all));

    const lacking = reports.filter((report) => report.examples > 0).map((report) => new Set(report.absent));
    tidy(() => {
      const averages = spans.map(({ shape, start, end }, i) => ({
        name: trainer.collectedTrainableWeights[i].read().name,
        tensor: lacking.every((set) => set.has(i)) ? null : tensor(all.subarray(start, end), [...shape!]),
      }));
      trainer.optimizer.applyGradients(averages as Parameters<Optimizer['applyGradients']>[0]);
    });
    replica.markAgreed(trainer);
    return this.joint.merge(means, 1, this.joint.measure(reports.map((report) => report.predictions)));
  }

  /**
   * Makes the ranks agree on the weights that are not trained, such as moving statistics. Only weights that some rank
   * has assigned are sent, so a frozen layer costs nothing. A float weight becomes its mean over the ranks that
   * assigned it, weighted by their examples. Any other weight takes the value of the first such rank.
   */
  async reconcile(): Promise<void> {
    const { comm, untrained } = this;
    const weight = Math.max(1, this.examplesInEpoch);
    this.examplesInEpoch = 0;
    if (untrained.length === 0) return;
    const changed = untrained.flatMap(({ variable, agreed }, i) => (variable.dataId === agreed ? [] : [i]));
    const own = new Map(await Promise.all(changed.map(async (i) => [i, await untrained[i].variable.data()] as const)));
    const reports = await this.syncPoints.exchange("at an epoch's weights", { weight, changed });

    const parts = untrained.flatMap(({ variable }, i) => {
      let ranks = reports.flatMap((report, rank) => (report.changed.includes(i) ? [rank] : []));
      if (ranks.length === 0) return [];
      if (variable.dtype !== 'float32') ranks = ranks.slice(0, 1);
      // The sums are in f64, so that the mean of equal floats is exactly that float.
      const sums = new Float64Array(variable.size);
      if (ranks.includes(comm.rank))
        own.get(i)!.forEach((value, at) => {
          sums[at] = value * weight;
        });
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
    this.replica.markAgreed(this.trainer, new Set(parts.map(({ variable }) => variable)));
  }

  /**
   * Ends a call that has failed, and never rejects. While the communicator works, the ranks' moving statistics are made
   * to agree, so that the next call finds their models alike.
   */
  async leave(error: unknown): Promise<void> {
    this.discard();
    if ((await this.syncPoints.leave(error)) && this.hasBegun) await this.reconcile().catch(() => undefined);
  }

  /** Forgets this rank's batch. */
  private discard(): void {
    dispose(this.gradients);
    this.gradients = [];
    this.predictions = {};
    this.examples = 0;
  }
}
