/** What this package uses of tfjs-layers, which it does not import. Some of these members are private in its types. */
import type { Optimizer, Tensor, Variable } from '@tensorflow/tfjs-core';

/** A `tf.LayersModel`, such as `tf.sequential`, `tf.model` and `tf.loadLayersModel` give. */
export interface Model {
  /** The model's layers. */
  readonly layers: readonly object[];
  /** The optimizer that the model was compiled with. */
  readonly optimizer: Optimizer;
  /** Trains the model. */
  fit(...args: never[]): Promise<unknown>;
}

export interface LayerWeight {
  readonly id: number;
  readonly name: string;
  read(): Variable;
}

interface Layer {
  readonly weights: readonly LayerWeight[];
  /** The layer inside a wrapper. */
  readonly layer?: unknown;
}

/** From a batch's inputs, targets and weights to its loss and metrics. */
export type BatchFunction = (data: Tensor[]) => Tensor[];

/** A loss or a metric. */
export type Measure = (targets: Tensor, outputs: Tensor) => Tensor;

type Given = string | Measure;

/**
 * The model that does the training. A Sequential passes its calls on to an inner model, which each `compile` makes
 * anew.
 */
export interface Trainer {
  readonly optimizer: Optimizer;
  readonly collectedTrainableWeights: readonly LayerWeight[];
  readonly outputNames: readonly string[];
  /** `loss` and `metrics` are as `compile` was given them. */
  readonly loss: Given | Given[] | Record<string, Given>;
  readonly metrics: Given | Given[] | Record<string, Given | Given[]> | null | undefined;
  readonly lossFunctions: readonly Measure[];
  /** Each metric with the number of its output. With several outputs, their losses come first. */
  readonly metricsTensors: readonly (readonly [Measure, number])[];
  /** 'loss', and then a name for each of `metricsTensors`. */
  readonly metricsNames: readonly string[];
  testFunction: BatchFunction;
  readonly isTraining: boolean;
  /** What the loops read, behind the property `stopTraining`. */
  stopTraining_: boolean;
  getDedupedMetricsNames(): string[];
  makeTrainFunction(): BatchFunction;
  makeTestFunction(): void;
  fitLoop(...args: unknown[]): Promise<unknown>;
  testLoop(test: BatchFunction, data: Tensor[], batchSize: number): Tensor[];
  evaluate(xs: unknown, ys: unknown, args: { batchSize?: number }): Tensor | Tensor[];
  evaluateDataset(dataset: unknown, args: { batches?: number }): Promise<Tensor | Tensor[]>;
}

export function isModel(value: unknown): value is Model {
  const model = value as Partial<Model> | null | undefined;
  return Array.isArray(model?.layers) && typeof model.fit === 'function';
}

/** Undefined until the model is compiled. */
export function trainerOf(model: Model): Trainer | undefined {
  const trainer = ((model as { model?: unknown }).model ?? model) as Partial<Trainer>;
  return trainer.collectedTrainableWeights === undefined ? undefined : (trainer as Trainer);
}

/**
 * Each weight once, layer by layer, and within a layer in the order of its making. The order of `model.weights` would
 * not do for a saved state, since freezing a layer changes it.
 */
export function weightsOf(model: Model): LayerWeight[] {
  function walk(layer: Layer): LayerWeight[] {
    const inner = [layer, layer.layer].find(isModel)?.layers as readonly Layer[] | undefined;
    return [...(inner?.flatMap(walk) ?? []), ...layer.weights.toSorted((a, b) => a.id - b.id)];
  }
  return [...new Set(walk(model as unknown as Layer))];
}
