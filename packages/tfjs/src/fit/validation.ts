/** Validation, taken out of TensorFlow.js's loops. They would run it before an epoch's last updates have come. */
import { dispose, scalar, type Tensor } from '@tensorflow/tfjs-core';
import type { BatchFunction, Trainer } from '../layers-model.js';
import type { Lockstep } from './lockstep.js';
import { combine, NO_MEANS, type Means, type Predictions } from './metrics.js';
import { shadow } from './shadow.js';

/**
 * Evaluates the model on this rank's validation data, by a test function that it has passed through `watch`. If the data
 * comes in batches, it awaits `between` before each.
 */
export type Validation = (
  watch: (test: BatchFunction) => BatchFunction,
  between: () => Promise<void>,
) => Tensor | Tensor[] | Promise<Tensor | Tensor[]>;

interface Batches {
  next(): Promise<{ done?: boolean; value?: unknown }>;
}

/** The options of `fitDataset` that concern validation. */
export interface DatasetValidation {
  readonly validationData?: unknown[] | { iterator(): Promise<Batches> } | null;
  readonly validationBatches?: number;
  readonly validationBatchSize?: number;
}

/** Makes a `Validation` of the arguments that `fit` gives its loop. */
export function validationOfFit(trainer: Trainer, test: BatchFunction, data: Tensor[], batchSize: number): Validation {
  return (watch) => trainer.testLoop(watch(test), data, batchSize);
}

/** `evaluate` and `evaluateDataset` make their test function anew, and take it before they first wait. */
function watching<T>(trainer: Trainer, watch: (test: BatchFunction) => BatchFunction, evaluate: () => T): T {
  const make = trainer.makeTestFunction.bind(trainer);
  const undo = shadow(trainer, {
    makeTestFunction() {
      make();
      trainer.testFunction = watch(trainer.testFunction);
    },
  });
  try {
    return evaluate();
  } finally {
    undo();
  }
}

/** Undefined where there is no data, or where it has a form that `fitDataset` is left to refuse. */
export function validationOfDataset(trainer: Trainer, args: DatasetValidation): Validation | undefined {
  const { validationData: data, validationBatches: batches, validationBatchSize: batchSize } = args;
  if (Array.isArray(data)) {
    if (data.length === 3) return undefined;
    return (watch) => watching(trainer, watch, () => trainer.evaluate(data[0], data[1], { batchSize }));
  }
  if (typeof data?.iterator !== 'function') return undefined;
  return async (watch, between) => {
    const source = await data.iterator();
    // An error is kept until the loop has ended, as throwing through it would leak its sums.
    let failure: { readonly error: unknown } | undefined;
    const paced: Batches = {
      next: () =>
        between()
          .then(() => source.next())
          .catch((error: unknown) => {
            failure = { error };
            return { done: true };
          }),
    };
    const result = await watching(trainer, watch, () => trainer.evaluateDataset(paced, { batches }));
    if (failure === undefined) return result;
    dispose(result);
    throw failure.error;
  };
}

async function numbersOf(result: Tensor | Tensor[]): Promise<number[]> {
  const scalars = [result].flat();
  try {
    return await Promise.all(scalars.map(async (one) => (await one.data())[0]));
  } finally {
    dispose(scalars);
  }
}

/**
 * The means over all the ranks' validation data. A joint metric takes the ranks' first batches as one, then their second
 * ones, and so on, as the steps of training do.
 */
export async function validate(
  trainer: Trainer,
  { syncPoints, joint }: Lockstep,
  own: Validation | undefined,
  epoch: number,
): Promise<Means> {
  const point = `at the validation of epoch ${epoch}`;
  const losses = trainer.outputNames.length;
  const unsent: Predictions[] = [];
  let examples = 0;
  let measured = NO_MEANS;

  const watch = (test: BatchFunction): BatchFunction => {
    return (data) => {
      // An empty batch's means would be NaN, which even a weight of 0 would not keep out of the sums.
      if (data[0].shape[0] === 0)
        return Array.from({ length: losses + trainer.metricsTensors.length }, () => scalar(0));
      examples += data[0].shape[0];
      const predictions: Predictions = {};
      if (!joint.isEmpty) unsent.push(predictions);
      return joint.record(test, data, predictions);
    };
  };
  /** Resolves to whether any rank still had a batch. */
  async function measureNextBatch(): Promise<boolean> {
    const next = joint.measure(await syncPoints.exchange(`${point}, at a batch`, unsent.shift() ?? {}));
    measured = combine([measured, next]);
    return next.examples > 0;
  }
  async function between(): Promise<void> {
    if (unsent.length > 0) await measureNextBatch();
  }

  const values = own === undefined ? [] : await numbersOf(await own(watch, between));
  if (!joint.isEmpty) while (await measureNextBatch());
  return joint.merge(combine(await syncPoints.exchange(point, { examples, values })), losses, measured);
}
