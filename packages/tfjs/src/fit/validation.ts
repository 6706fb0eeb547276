/** Validation, taken out of TensorFlow.js's loops. They would run it before an epoch's last updates have come. */
import { dispose, Tensor } from '@tensorflow/tfjs-core';
import type { BatchFunction, Trainer } from '../layers-model.js';
import { NO_MEANS, type Means } from './lockstep.js';

/** Evaluates the model on this rank's validation data. */
export type Validation = () => Promise<Means>;

interface Batches {
  next(): Promise<{ done?: boolean; value?: { xs?: unknown } | null }>;
}

/** The options of `fitDataset` that concern validation. */
export interface DatasetValidation {
  readonly validationData?: unknown[] | { iterator(): Promise<Batches> } | null;
  readonly validationBatches?: number;
  readonly validationBatchSize?: number;
}

/** The examples in a tensor, or in a list or map of them. */
function examplesIn(xs: unknown): number {
  const first = (xs instanceof Tensor ? xs : Object.values(xs ?? {})[0]) as Partial<Tensor> | undefined;
  return first?.shape?.[0] ?? 0;
}

async function meansOf(examples: number, result: Tensor | Tensor[]): Promise<Means> {
  const scalars = [result].flat();
  try {
    return { examples, values: await Promise.all(scalars.map(async (scalar) => (await scalar.data())[0])) };
  } finally {
    dispose(scalars);
  }
}

/** From what `fit` gives its loop. */
export function validationOfFit(trainer: Trainer, test: BatchFunction, data: Tensor[], batchSize: number): Validation {
  const examples = examplesIn(data);
  return async () => (examples === 0 ? NO_MEANS : meansOf(examples, trainer.testLoop(test, data, batchSize)));
}

/** Undefined where there is no data, or where it has a form that `fitDataset` is left to refuse. */
export function validationOfDataset(trainer: Trainer, args: DatasetValidation): Validation | undefined {
  const { validationData: data, validationBatches: batches, validationBatchSize: batchSize } = args;
  if (Array.isArray(data)) {
    if (data.length === 3) return undefined;
    return () => meansOf(examplesIn(data[0]), trainer.evaluate(data[0], data[1], { batchSize }));
  }
  if (typeof data?.iterator !== 'function') return undefined;
  return async () => {
    const source = await data.iterator();
    let examples = 0;
    const counting: Batches = {
      async next() {
        const item = await source.next();
        examples += examplesIn(item.value?.xs);
        return item;
      },
    };
    const result = await trainer.evaluateDataset(counting, { batches });
    return meansOf(examples, result);
  };
}
