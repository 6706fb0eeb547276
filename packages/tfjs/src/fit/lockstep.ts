/** What the ranks exchange in one training call: at its beginning, at each step and at each epoch's end. */
import { scalar, type Tensor, type Variable } from '@tensorflow/tfjs-core';
import type { Collectives } from '@tutti/core';
import { weightsOf, type BatchFunction, type Model, type Trainer } from '../layers-model.js';
import { accumulations, type Accumulation } from '../state/accumulation.js';
import { arrayFor, assign, type SharedOptions } from '../tensors.js';
import { SyncPoints } from './sync-points.js';
import { combine, JointMetrics, type Means, type Predictions } from './metrics.js';
import { lossesOf, metricsOf, type Replica } from './replica.js';
import { UpdateSettings, type DistributeOptions } from './update-settings.js';
import { Updates } from './updates.js';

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
  /** Undefined until the call has begun. */
  private updates: Updates | undefined = undefined;
  private accumulation!: Accumulation;
  /** The weights that no gradient changes, each with its data as the ranks last agreed on it. */
  private untrained: { readonly variable: Variable; agreed: object }[] = [];
  private predictions: Predictions = {};
  private examples = 0;
  private examplesInEpoch = 0;

  constructor(
    private readonly method: string,
    private readonly comm: Collectives,
    private readonly trainer: Trainer,
    private readonly replica: Replica,
    private readonly options: DistributeOptions,
  ) {
    const { label, signal, timeoutMs } = options;
    this.shared = { label, signal, timeoutMs };
    this.syncPoints = new SyncPoints(method, comm, this.shared);
    this.joint = new JointMetrics(trainer);
    this.losses = lossesOf(trainer);
  }

  /**
   * Checks that the ranks are about to do the same, from the same state. Either may have changed since `distribute`. With
   * a `batchSize`, the call is a single step, on which the ranks thereby agree.
   */
  async begin(model: Model, call: string, batchSize?: number): Promise<void> {
    const { trainer, replica } = this;
    const settings = new UpdateSettings(this.method, trainer, this.options);
    this.accumulation = accumulations.get(model)!;
    accumulations.set(trainer.optimizer, this.accumulation);
    const weights = weightsOf(model);
    const trained = new Set(trainer.collectedTrainableWeights);
    const frozen = weights.flatMap((weight, i) => (trained.has(weight) ? [] : [i]));
    this.untrained = frozen.map((i) => weights[i].read()).map((variable) => ({ variable, agreed: variable.dataId }));
    const facts = [
      `${weights.length} weights, with [${frozen.join(', ')}] not trained`,
      metricsOf(trainer),
      ...replica.settings(trainer),
      ...settings.facts,
      this.progress,
    ];
    // A fit is long enough to afford reading everything, which also finds values that were changed in place.
    const isTouched = this.method !== 'trainOnBatch' || replica.isTouched(trainer, true);
    const reports = await this.syncPoints.exchange(call, { facts, isTouched, batchSize });
    await this.compare(reports, true);
    this.updates = new Updates(this.method, this.comm, trainer, settings, this.accumulation);
    if (batchSize !== undefined) this.updates.open(Math.max(...reports.map((report) => report.batchSize!)));
  }

  /** Ranks that differ in this would not send their gradients at the same step. */
  private get progress(): string {
    return `${this.accumulation.batches} batches are accumulated`;
  }

  /**
   * There is another step if some rank has a batch, and none wants to stop. Every rank must then call `update`. Without
   * a batch, `batchSize` is undefined.
   */
  async agreeOnStep(point: string, batchSize: number | undefined, stops: boolean): Promise<'step' | 'stop' | 'end'> {
    const reports = await this.syncPoints.exchange(point, { batchSize, stops, progress: this.progress });
    this.syncPoints.compare(reports.map(({ progress }) => [progress]));
    if (reports.some((report) => report.stops)) return 'stop';
    const sizes = reports.flatMap((report) => report.batchSize ?? []);
    if (sizes.length === 0) return 'end';
    this.updates!.open(Math.max(...sizes));
    return 'step';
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
    this.examples = data[0].shape[0];
    return this.updates!.differentiate(this.examples, () => this.joint.record(train, data, this.predictions));
  }

  /**
   * Applies or accumulates the gradient of all the ranks' examples, and resolves to the loss and metrics over them.
   * `values` are the loss and metrics of this rank's batch. A rank without a batch contributes nothing, but applies the
   * update too.
   */
  async update(values: readonly number[]): Promise<Means> {
    const { trainer, replica, examples, predictions } = this;
    this.predictions = {};
    this.examples = 0;
    const gradients = await this.updates!.send();
    // Since the last step, a callback may have changed anything.
    const facts = [this.losses, ...replica.settings(trainer)];
    const isTouched = replica.isTouched(trainer, false);
    const report = { examples, values, gradients, predictions, facts, isTouched };
    const reports = await this.syncPoints.exchange('at a step', report);
    await this.compare(reports, false);
    this.examplesInEpoch += examples;
    await this.updates!.conclude(reports.map((one) => one.gradients));
    replica.markAgreed(trainer);
    return this.joint.merge(combine(reports), 1, this.joint.measure(reports.map((one) => one.predictions)));
  }

  /** Makes an update of the batches that have been accumulated, if there are any. */
  async flush(): Promise<void> {
    if (this.accumulation.batches === 0) return;
    this.updates!.open(1, true);
    await this.update([]);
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
    await this.updates?.abandon();
    if ((await this.syncPoints.leave(error)) && this.updates) await this.reconcile().catch(() => undefined);
  }
}
