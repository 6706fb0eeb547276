/**
 * Makes one call of `fit` or `fitDataset` data-parallel. TensorFlow.js's loop runs as ever, with one callback, which
 * does the waiting that its train function cannot do and then calls the user's callbacks.
 *
 * Nothing is thrown through that loop, which would leak the tensors that it holds. The first error is kept instead,
 * and the loop is told to stop.
 */
import { scalar, Tensor } from '@tensorflow/tfjs-core';
import type { BatchFunction, Trainer } from '../layers-model.js';
import type { Lockstep } from './lockstep.js';
import { combine, NO_MEANS, type Means } from './metrics.js';
import { validate, type Validation } from './validation.js';

type Logs = Record<string, number | Tensor>;
type Hook = (this: unknown, ...args: unknown[]) => unknown;
/** A `tf.Callback`, or an object of some hooks. */
type Callback = Partial<Record<string, Hook>>;

async function numberOf(value: number | Tensor): Promise<number> {
  return typeof value === 'number' ? value : (await value.data())[0];
}

function remove(logs: Logs, name: string): void {
  const value = logs[name];
  if (value instanceof Tensor) value.dispose();
  delete logs[name];
}

export class Loop {
  validation: Validation | undefined;
  /** Only for `fit`. With a dataset, the logs have each batch's size from its beginning. */
  batchSize: number | undefined;
  /** What this rank has set `stopTraining` to. The loop reads another field, which holds what the ranks agreed. */
  wantsToStop = false;
  failure: { readonly error: unknown } | undefined;
  private readonly callbacks: readonly Callback[];
  private readonly names: readonly string[];
  private epoch = 0;
  private batch = 0;
  private means = NO_MEANS;
  private stopped = false;

  constructor(
    private readonly trainer: Trainer,
    private readonly lockstep: Lockstep,
    callbacks: unknown,
  ) {
    this.callbacks = [callbacks ?? []].flat();
    this.names = trainer.getDedupedMetricsNames();
  }

  get isOver(): boolean {
    return this.stopped || this.failure !== undefined;
  }

  /** The loop cannot be left between a batch's beginning and its step, so a step that is not wanted is skipped here. */
  step(train: BatchFunction, data: Tensor[]): Tensor[] {
    try {
      if (!this.isOver) return this.lockstep.differentiate(train, data);
    } catch (error) {
      this.failure ??= { error };
    }
    return this.names.map(() => scalar(NaN));
  }

  /** The one callback for TensorFlow.js, which treats it as it would have treated the user's. */
  callback(): object {
    const { callbacks, trainer } = this;
    const guarded = <Args extends unknown[]>(hook: (...args: Args) => Promise<void>) => {
      return async (...args: Args): Promise<void> => {
        try {
          if (this.failure === undefined) await hook(...args);
        } catch (error) {
          this.failure ??= { error };
        }
        trainer.stopTraining_ = this.isOver;
      };
    };
    const hooks = {
      onTrainBegin: guarded(async (logs: Logs) => {
        await this.callHooks('onTrainBegin', logs);
        this.wantsToStop = false;
      }),
      onEpochBegin: guarded((epoch: number, logs: Logs) => {
        this.epoch = epoch;
        this.batch = 0;
        this.means = NO_MEANS;
        return this.callHooks('onEpochBegin', epoch, logs);
      }),
      onBatchBegin: guarded(async (batch: number, logs: Logs) => {
        if (await this.hasNextStep(this.batchSize ?? (logs.size as number)))
          await this.callHooks('onBatchBegin', batch, logs);
      }),
      onBatchEnd: guarded(async (_: number, logs: Logs) => {
        if (!this.stopped) await this.endBatch(logs, await Promise.all(this.names.map((name) => numberOf(logs[name]))));
      }),
      onEpochEnd: guarded((_: number, logs: Logs) => this.endEpoch(logs)),
      onTrainEnd: guarded((logs: Logs) => this.callHooks('onTrainEnd', logs)),
    };
    const instance = callbacks.find((callback) => typeof callback.setParams === 'function');
    if (instance !== undefined) {
      // TensorFlow.js tells a Callback from an object of hooks by its prototype, so this one inherits from the user's.
      const forward = (name: string) => (value: unknown) => callbacks.forEach((callback) => callback[name]?.(value));
      const setParams = (params: { doValidation: boolean; metrics: string[] }): void => {
        const metrics = [...this.names, ...this.names.map((name) => `val_${name}`)];
        forward('setParams')(this.validation ? { ...params, doValidation: true, metrics } : params);
      };
      const members = Object.getOwnPropertyDescriptors({ ...hooks, setParams, setModel: forward('setModel') });
      return Object.create(instance, members) as object;
    }
    const given = (name: string): Hook | undefined => callbacks.find((callback) => callback[name])?.[name];
    const onYield = given('onYield') && guarded((...args: unknown[]) => this.callHooks('onYield', ...args));
    return { ...hooks, onYield, nowFunc: given('nowFunc'), nextFrameFunc: given('nextFrameFunc') };
  }

  private async callHooks(hook: string, ...args: unknown[]): Promise<void> {
    for (const callback of this.callbacks) await callback[hook]?.(...args);
  }

  /** Whether the epoch has another step: some rank has a batch, and none wants to stop. */
  private async hasNextStep(batchSize: number | undefined): Promise<boolean> {
    // As on one rank, an epoch that has begun makes a step.
    const stops = this.wantsToStop && this.batch > 0;
    const point = `before batch ${this.batch} of epoch ${this.epoch}`;
    const next = await this.lockstep.agreeOnStep(point, batchSize, stops);
    this.stopped = next === 'stop';
    return next === 'step';
  }

  private async endBatch(logs: Logs, own: readonly number[]): Promise<void> {
    const means = await this.lockstep.update(own);
    this.means = combine([this.means, means]);
    this.write(logs, '', means);
    await this.callHooks('onBatchEnd', this.batch++, logs);
  }

  private async endEpoch(logs: Logs): Promise<void> {
    const { lockstep } = this;
    // A rank that has run out still has its callbacks called, since they may change the optimizer or be collective.
    while (!this.stopped && (await this.hasNextStep(undefined))) {
      const idle = { batch: this.batch, size: 0 };
      await this.callHooks('onBatchBegin', this.batch, idle);
      await this.endBatch(idle, []);
    }
    await lockstep.flush();
    await lockstep.reconcile();
    const validated = await validate(this.trainer, lockstep, this.validation, this.epoch);
    this.write(logs, '', this.means);
    this.write(logs, 'val_', validated);
    await this.callHooks('onEpochEnd', this.epoch, logs);
    const wishes = await lockstep.syncPoints.exchange(`at the end of epoch ${this.epoch}`, this.wantsToStop);
    this.stopped ||= wishes.includes(true);
  }

  /** Puts the means over all ranks in place of this rank's, so that callbacks decide alike everywhere. */
  private write(logs: Logs, prefix: string, { examples, values }: Means): void {
    this.names.forEach((name, i) => {
      remove(logs, prefix + name);
      if (examples > 0) logs[prefix + name] = Math.fround(values[i]);
    });
  }
}
