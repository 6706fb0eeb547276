/** The model and optimizer whose state is saved, restored or broadcast. */
import type { Optimizer, Variable } from '@tensorflow/tfjs-core';
import { isModel, trainerOf, weightsOf, type Model } from '../layers-model.js';
import { checkVariable, entriesOf, invalid, isPlainObject, type Entry, type Variables } from '../tensors.js';
import { inspectOptimizer, type LiveOptimizer } from './optimizer.js';

/** The model and the optimizer whose state is saved, restored or broadcast. */
export interface StateOwners {
  /** A LayersModel, or the variables of a model of your own. */
  model?: Model | Variables;
  /**
   * The optimizer. The default is the one that the model is compiled with, if any. With `null`, no optimizer is
   * included.
   */
  optimizer?: Optimizer | null;
}

export interface Target {
  /** The weights. Their keys are their positions, or their names in a map of variables. */
  readonly weights: readonly Entry<Variable>[];
  readonly optimizer: LiveOptimizer | undefined;
  /** The positions in `weights` that the optimizer's slots stand for, where the model is compiled with it. */
  readonly trained: readonly number[] | undefined;
}

function weightEntries(where: string, model: unknown): Entry[] {
  if (model === undefined) return [];
  if (isModel(model)) return weightsOf(model).map((value, i) => ({ key: String(i), path: value.name, value }));
  if (Array.isArray(model) || isPlainObject(model)) return entriesOf(where, 'model', model);
  throw invalid(`${where}: \`model\` must be a LayersModel, or a list or map of variables.`);
}

export function targetOf(where: string, owners: StateOwners): Target {
  if (!isPlainObject(owners)) throw invalid(`${where}: pass an object, as in { model, optimizer }.`);
  const odd = Object.keys(owners).find((name) => name !== 'model' && name !== 'optimizer');
  if (odd !== undefined) throw invalid(`${where}: there is no \`${odd}\`. It takes { model, optimizer }.`);
  const { model, optimizer: given }: StateOwners = owners;
  const entries = weightEntries(where, model);
  const weights = entries.map((entry) => checkVariable(where, entry));
  const trainer = isModel(model) ? trainerOf(model) : undefined;
  const optimizer = given === undefined ? trainer?.optimizer : (given ?? undefined);
  if (optimizer === undefined) {
    if (model === undefined) throw invalid(`${where}: pass a \`model\`, an \`optimizer\` or both.`);
    return { weights, optimizer, trained: undefined };
  }
  if (typeof optimizer.applyGradients !== 'function')
    throw invalid(`${where}: \`optimizer\` must be an Optimizer, such as tf.train.adam() gives.`);
  const positions = new Map(entries.map(({ value }, i) => [value, i]));
  const trained = trainer?.optimizer === optimizer ? trainer.collectedTrainableWeights : undefined;
  return {
    weights,
    optimizer: inspectOptimizer(where, optimizer),
    trained: trained?.map((one) => positions.get(one)!),
  };
}
