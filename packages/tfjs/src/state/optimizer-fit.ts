/**
 * Whether an optimizer could go on from a stored state. TensorFlow.js checks none of this: it fills a missing moment
 * with zeros, broadcasts one of another shape, and takes a rate of null as 0.
 */
import { show } from '../tensors.js';
import { layoutOf, type LiveOptimizer, type StoredOptimizer } from './optimizer.js';
import { typeOf } from './stored-tensor.js';

const isCount = (value: unknown): boolean => Number.isSafeInteger(value) && (value as number) >= 0;
const isBoolean = (value: unknown): boolean => typeof value === 'boolean';

/** The settings of the optimizers of `tf.train`. */
const SETTINGS: readonly [names: string[], holds: (value: unknown) => boolean, what: string][] = [
  [['iterations_'], isCount, 'a count of steps'],
  [['useNesterov', 'centered'], isBoolean, 'true or false'],
  [
    ['learningRate', 'momentum', 'beta1', 'beta2', 'epsilon', 'decay', 'rho', 'initialAccumulatorValue'],
    Number.isFinite,
    'a finite number',
  ],
];

/** The lists in which each optimizer of `tf.train` keeps an accumulator for every variable that it has stepped. */
const ACCUMULATORS = new Map([
  ['Momentum', ['accumulations']],
  ['Adagrad', ['accumulatedGrads']],
  ['Adadelta', ['accumulatedGrads', 'accumulatedUpdates']],
  ['Adam', ['accumulatedFirstMoment', 'accumulatedSecondMoment']],
  ['Adamax', ['accumulatedFirstMoment', 'accumulatedWeightedInfNorm']],
  ['RMSProp', ['accumulatedMeanSquares', 'accumulatedMoments', 'accumulatedMeanGrads']],
]);

/**
 * A setting's rule applies only if the live optimizer obeys it, since a user's own class may use the same name for
 * something else.
 */
function misfitOfSettings(live: LiveOptimizer, { settings }: StoredOptimizer): string | undefined {
  for (const [names, holds, what] of SETTINGS) {
    const odd = names.find((name) => holds(live.settings[name]) && !holds(settings[name]));
    if (odd === undefined) continue;
    return `its optimizer's \`${odd}\` is ${show(settings[odd])}, which is not ${what}`;
  }
  return undefined;
}

/** What the state's accumulators are measured against. */
export interface Expected {
  /** The types of the variables that the optimizer steps, where they are known. */
  readonly trained: readonly string[] | undefined;
  /** Whether the state is known to have as many accumulators as it was saved with. */
  readonly isComplete: boolean;
}

/**
 * An optimizer that has served an earlier `compile` may have more accumulators than there are trained variables, and
 * until its next step it may have fewer.
 */
function misfitOfSlots(live: LiveOptimizer, stored: StoredOptimizer, expected: Expected): string | undefined {
  const { kind, settings, slots } = stored;
  const names = (ACCUMULATORS.get(kind) ?? []).filter(
    (name) => name in slots && (name !== 'accumulatedMeanGrads' || settings.centered),
  );
  if (names.length === 0) return undefined;
  const known = expected.trained ?? live.slots[names[0]].map(({ variable }) => typeOf(variable));
  const longest = Math.max(...names.map((name) => slots[name].length));
  const hasStepped = longest > 0 || settings.iterations_ !== 0;
  const least = hasStepped && !expected.isComplete ? Math.max(longest, expected.trained?.length ?? 1) : longest;
  for (const name of names) {
    const types = slots[name].map(typeOf);
    if (types.length < least)
      return `its optimizer's \`${name}\` is cut short: it has ${types.length} of ${least} tensors`;
    const wanted = slots[names[0]].map((first, i) => known[i] ?? typeOf(first));
    const odd = types.findIndex((type, i) => type !== wanted[i]);
    if (odd < 0) continue;
    const like = odd < known.length ? '' : ` like \`${names[0]}[${odd}]\``;
    return `its optimizer's \`${name}[${odd}]\` is ${types[odd]}, not ${wanted[odd]}${like}`;
  }
  return undefined;
}

export function misfitOfFields(live: LiveOptimizer, stored: StoredOptimizer, expected: Expected): string | undefined {
  if (stored.kind !== live.kind) return `its optimizer is ${stored.kind}, not ${live.kind}`;
  if (layoutOf(stored) !== layoutOf(live))
    return `its optimizer has the fields (${layoutOf(stored)}), not (${layoutOf(live)})`;
  return misfitOfSettings(live, stored) ?? misfitOfSlots(live, stored, expected);
}
