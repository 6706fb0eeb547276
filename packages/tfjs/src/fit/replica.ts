/**
 * What the ranks' copies of a model must have in common, as lines of text that they compare. Ranks that apply the same
 * gradients to other weights, or by other settings, would train different models without a sign.
 *
 * Reading every weight at every step would be slow. But an assignment gives a variable a new `dataId`, so it is cheap
 * to tell whether anything but the ranks' common updates has touched one.
 */
import type { Tensor } from '@tensorflow/tfjs-core';
import { digestOf, digestOfText } from '../digest.js';
import { weightsOf, type Measure, type Model, type Trainer } from '../layers-model.js';
import { fieldsOf } from '../state/optimizer.js';
import { typeOf } from '../state/stored-tensor.js';
import { inOwnClass } from '../tensors.js';

type Labelled = readonly [label: string, tensor: Tensor];

const hex = (digest: number): string => digest.toString(16).padStart(8, '0');

/** A function is known by its name and its source. */
const nameOf = (given: string | Measure): string =>
  typeof given === 'string' ? given : `${given.name || 'a function'} (source ${hex(digestOfText(String(given)))})`;

export function lossesOf({ loss, outputNames, lossFunctions }: Trainer): string {
  const given = (name: string, i: number): unknown =>
    typeof loss === 'object' ? (loss as Record<string, unknown>)[Array.isArray(loss) ? i : name] : loss;
  const names = outputNames.map(given).map((one, i) => nameOf(typeof one === 'string' ? one : lossFunctions[i]));
  return `the loss ${names.join(', ')}`;
}

export function metricsOf(trainer: Trainer): string {
  const { metricsTensors, metricsNames, outputNames } = trainer;
  const isSingle = outputNames.length === 1;
  // With several outputs, their losses come first, and each name begins with that of a layer, which ranks need not share.
  const names = metricsTensors.map(([metric, output], i) => {
    const name = metricsNames[1 + i].slice(isSingle ? 0 : outputNames[output].length + 1);
    return `${name}${isSingle ? '' : ` of output ${output}`} (source ${hex(digestOfText(String(metric)))})`;
  });
  return `the metrics [${names.slice(isSingle ? 0 : outputNames.length).join(', ')}]`;
}

export class Replica {
  /** The `dataId` of each tensor when the ranks were last known to agree on it. */
  private readonly agreed = new Map<string, object>();

  constructor(private readonly model: Model) {}

  /** The facts that cost nothing to read. */
  settings(trainer: Trainer): string[] {
    const { kind, settings } = fieldsOf(trainer.optimizer);
    // A layer that is frozen after `compile` still counts as trained, but gets no gradient.
    const held = trainer.collectedTrainableWeights.flatMap((weight, i) => (weight.read().trainable ? [] : [i]));
    const names = Object.keys(settings).sort();
    return [
      `the optimizer ${kind}`,
      ...names.map((name) => `the optimizer's ${name} is ${String(settings[name])}`),
      `of the weights that were trainable at compile, [${held.join(', ')}] are frozen`,
    ];
  }

  /** Within a call, the weights that are not trained are left out: batch normalisation changes them on each rank. */
  private tensors(trainer: Trainer, withUntrained: boolean): Labelled[] {
    const trained = new Set(trainer.collectedTrainableWeights);
    const { tensors, slots } = fieldsOf(trainer.optimizer);
    const ofOptimizer = [
      ...Object.entries(tensors),
      ...Object.entries(slots).flatMap(([name, list]) =>
        list.map((slot, i): Labelled => [`${name}[${i}]`, slot.variable]),
      ),
    ];
    return [
      ...weightsOf(this.model).flatMap((weight, i): Labelled[] =>
        withUntrained || trained.has(weight) ? [[`weight ${i}`, weight.read()]] : [],
      ),
      ...ofOptimizer
        .map(([name, one]): Labelled => [`the optimizer's ${name}`, one])
        .sort(([a], [b]) => (a < b ? -1 : 1)),
    ];
  }

  /** Whether a tensor has been assigned, made or dropped since `markAgreed`. */
  isTouched(trainer: Trainer, withUntrained: boolean): boolean {
    const tensors = this.tensors(trainer, withUntrained);
    const ofOptimizer = (labels: string[]): number => labels.filter((label) => !label.startsWith('weight')).length;
    return (
      tensors.some(([label, one]) => this.agreed.get(label) !== one.dataId) ||
      ofOptimizer(tensors.map(([label]) => label)) !== ofOptimizer([...this.agreed.keys()])
    );
  }

  /** Records that the ranks agree on all the tensors as they are now, or on those in `only`. */
  markAgreed(trainer: Trainer, only?: ReadonlySet<Tensor>): void {
    if (only === undefined) this.agreed.clear();
    for (const [label, one] of this.tensors(trainer, true))
      if (only?.has(one) ?? true) this.agreed.set(label, one.dataId);
  }

  /** The facts that take a pass over every tensor. They are read one at a time, to bound the copies that are held. */
  async contents(trainer: Trainer, withUntrained: boolean): Promise<string[]> {
    const facts: string[] = [];
    for (const [label, one] of this.tensors(trainer, withUntrained)) {
      const digest = digestOf(inOwnClass(one, await one.data()));
      facts.push(`${label}, ${typeOf(one)}, has values with the digest ${hex(digest)}`);
    }
    return facts;
  }
}
