import { keep, tensor, type Tensor } from '@tensorflow/tfjs-core';
import type { Rounds } from '@tutti/compression';
import type { Collectives, Handle } from '@tutti/core';
import {
  AVERAGE_OPTIONS,
  Averaging,
  lengthOf,
  place,
  type AverageOptions,
  type Each,
  type Shape,
} from './averaging.js';
import { digestOfText } from './digest.js';
import { checkCall, checkTensor, describe, entriesOf, type Entry, type Named } from './tensors.js';

const NAME = 'averageGradients';

/** A list or a map by name, as `tf.grads` and `tf.variableGrads` return. A frozen variable's gradient is null. */
export type Gradients = Each<Tensor>;

/**
 * Each gradient's shape on the ranks where it is not null. Usually the ranks' gradients are alike, which two numbers
 * show. Only otherwise do the shapes travel.
 */
function* agreeOnShapes(inner: Collectives, entries: readonly Entry<Tensor | undefined>[]): Rounds<Shape[]> {
  const own = entries.map(({ key, value }) => ({ key, shape: value?.shape }));
  const digest = digestOfText(describe(entries));
  const bounds = Float64Array.of(digest, -digest);
  yield inner.allReduce(bounds, { op: 'max' });
  if (bounds[0] === -bounds[1]) return own.map(({ shape }) => shape);

  const all = (yield inner.allGatherObject(own)) as (typeof own)[];
  const longest = all.reduce((a, b) => (b.length > a.length ? b : a));
  const shapes = longest.map((_, i) => all.find((theirs) => theirs[i]?.shape)?.[i].shape);
  const odd = longest.findIndex(({ key }, i) =>
    all.some((theirs) => theirs[i]?.key !== key || (theirs[i].shape ?? shapes[i])?.join() !== shapes[i]?.join()),
  );
  // The labels differ, so this fails as any mismatch does, and its message says what each rank has.
  if (odd >= 0)
    yield inner.barrier({ label: odd < own.length ? describe([entries[odd]]) : `only ${own.length} gradients` });
  return shapes;
}

/**
 * Resolves to the ranks' averages as new tensors, which the caller disposes, in a list or map like `gradients`.
 * Those are read within the call and never change. A gradient that is null on some ranks counts as zeros there, and one
 * that is null on all stays null. Every rank gets the same bits.
 */
export function averageGradients<G extends Gradients | readonly Named<Tensor | null | undefined>[]>(
  comm: Collectives,
  gradients: G,
  options: AverageOptions = {},
): Handle<G> {
  checkCall(NAME, comm, options, AVERAGE_OPTIONS);
  const entries = entriesOf(NAME, 'gradients', gradients).map((entry) => ({
    ...entry,
    value: entry.value === null || entry.value === undefined ? undefined : checkTensor(NAME, entry, ['float32']),
  }));
  const averaging = new Averaging(NAME, entries, { ...options });
  const ownPlaces = place(entries.map(({ value }) => value?.shape));
  // An error in a later round fails the communicator, so the lengths are checked now if this rank knows them all.
  if (entries.every(({ value }) => value !== undefined)) averaging.stretchesFor(ownPlaces);
  const own = new Float32Array(lengthOf(ownPlaces));
  entries.forEach(({ value }, i) => value && own.set(value.dataSync(), ownPlaces[i].start));
  // In the caller's order of names, by which optimizers such as Adam find each variable's moments.
  const averages = (Array.isArray(gradients) ? [...(gradients as unknown[])] : { ...gradients }) as Record<
    string,
    unknown
  >;
  return averaging.compose(comm, function* (inner) {
    const placed = place(yield* agreeOnShapes(inner, entries));
    const all = lengthOf(placed) === own.length ? own : new Float32Array(lengthOf(placed));
    if (all !== own) ownPlaces.forEach(({ start, end }, i) => all.set(own.subarray(start, end), placed[i].start));
    yield* averaging.rounds(inner, placed, all);
    placed.forEach(({ shape, start, end }, i) => {
      if (shape === undefined) return;
      const { key, name } = entries[i];
      // The results get `keep`, because this may run inside whatever `tidy` the thread happens to be in.
      const average = keep(tensor(all.slice(start, end), [...shape], 'float32'));
      averages[key] = name === undefined ? average : { name, tensor: average };
    });
    return averages as G;
  });
}
