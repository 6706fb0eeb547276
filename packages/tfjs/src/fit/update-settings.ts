import type { Variable } from '@tensorflow/tfjs-core';
import { Averaging, checkCount, layOut, type AverageOptions } from '../averaging.js';
import type { GradientSpan, Stretch } from '../compressed.js';
import type { Trainer } from '../layers-model.js';
import { invalid, show, type Entry } from '../tensors.js';

/** The options of `distribute`. */
export interface DistributeOptions extends AverageOptions {
  /**
   * How many batches make one update, by default 1. Their gradients travel only with the update. An epoch that ends
   * sooner makes an update of the batches that it has.
   */
  accumulate?: number;
  /** If the global norm of an update's averaged gradients is larger than this, they are scaled down to that norm. */
  clipNorm?: number;
}

/** How a model's gradients are averaged. The constructor throws for an option that does not suit the trained weights. */
export class UpdateSettings {
  readonly variables: readonly Variable[];
  readonly spans: readonly GradientSpan[];
  readonly averaging: Averaging;
  readonly stretches: readonly Stretch[];
  /** The options that the ranks must have in common. */
  readonly facts: readonly string[];

  constructor(
    where: string,
    trainer: Trainer,
    readonly options: DistributeOptions,
  ) {
    const { accumulate = 1, clipNorm, bucketBytes } = options;
    checkCount(where, 'accumulate', accumulate);
    if (clipNorm !== undefined && !(typeof clipNorm === 'number' && clipNorm > 0))
      throw invalid(`${where}: \`clipNorm\` must be a number above 0, but is ${show(clipNorm)}.`);
    const weights = trainer.collectedTrainableWeights;
    const entries = weights.map(({ name }, i): Entry => ({ key: String(i), name, path: name, value: undefined }));
    this.variables = weights.map((weight) => weight.read());
    this.spans = layOut(this.variables.map(({ shape }) => shape));
    this.averaging = new Averaging(where, entries, options);
    this.stretches = this.averaging.stretchesFor(this.spans);
    this.facts = [
      `accumulate is ${accumulate}`,
      `clipNorm is ${clipNorm ?? 'not set'}`,
      `bucketBytes is ${bucketBytes ?? 'not set'}`,
      `the compressors are [${this.averaging.signature}]`,
    ];
  }
}
