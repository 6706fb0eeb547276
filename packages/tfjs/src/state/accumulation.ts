/**
 * The gradients that `accumulate` has added up since a model's last update. They are sent only with the update, so
 * until then each rank has its own, and they can be no part of a state that all ranks share.
 */
import type { Variable } from '@tensorflow/tfjs-core';
import type { StateOwners } from './target.js';

export class Accumulation {
  /** How many batches have been added. It is the same on every rank, since an idle rank counts a batch too. */
  batches = 0;
  /** How many examples this rank had in them. */
  examples = 0;
  /** For each variable that has had a gradient on this rank, the sum of its gradients over those examples. */
  sums: ReadonlyMap<Variable, Float32Array> = new Map();

  /** The array that the sums are views of. */
  storage: Float32Array | undefined = undefined;

  clear(): void {
    this.batches = 0;
    this.examples = 0;
    this.sums = new Map();
    this.storage = undefined;
  }
}

/** By distributed models, and by their optimizers. */
export const accumulations = new WeakMap<object, Accumulation>();

export function accumulationOf({ model, optimizer }: StateOwners): Accumulation | undefined {
  return (model && accumulations.get(model)) ?? (optimizer ? accumulations.get(optimizer) : undefined);
}
