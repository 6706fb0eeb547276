import { keep, tensor, type Tensor } from '@tensorflow/tfjs-core';
import type { Rounds } from '@tutti/compression';
import type { Collectives, Handle } from '@tutti/core';
import {
  AVERAGE_OPTIONS,
  Averaging,
  lengthOf,
  layOut,
  type AverageOptions,
  type PerGradient,
  type Shape,
} from './averaging.js';
import { digestOfText } from './digest.js';
import { checkCall, checkTensor, describe, entriesOf, type Entry, type Named } from './tensors.js';

const NAME = 'averageGradients';

/**
 * Gradients in a list or in a map by name, as `tf.grads` and `tf.variableGrads` return them. A frozen variable's
 * gradient is null.
 */
export type Gradients = PerGradient<Tensor>;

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
 * Averages gradients over the ranks, and gives every rank the same bits. It resolves to new tensors, in a list or map
 * like `gradients`, which the caller must dispose.
 *
 * The gradients are read before the call returns, and are not changed. A gradient that is null on some ranks counts as
 * zeros there, and one that is null on all ranks stays null.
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
  const ownSpans = layOut(entries.map(({ value }) => value?.shape));
  // An error in a later round fails the communicator, so the lengths are checked now if this rank knows them all.
  if (entries.every(({ value }) => value !== undefined)) averaging.stretchesFor(ownSpans);
  const own = new Float32Array(lengthOf(ownSpans));
  entries.forEach(({ value }, i) => value && own.set(value.dataSync(), ownSpans[i].start));
  // The result keeps the caller's order of names, because optimizers such as Adam find each variable's moments by that
  // order.
  const averages = (Array.isArray(gradients) ? [...(gradients as unknown[])] : { ...gradients }) as Record<
    string,
    unknown
  >;
  return averaging.compose(comm, function* (inner) {
    const spans = layOut(yield* agreeOnShapes(inner, entries));
    const all = lengthOf(spans) === own.length ? own : new Float32Array(lengthOf(spans));
    if (all !== own) ownSpans.forEach(({ start, end }, i) => all.set(own.subarray(start, end), spans[i].start));
    yield* averaging.rounds(inner, spans, all);
    spans.forEach(({ shape, start, end }, i) => {
      if (shape === undefined) return;
      const { key, name } = entries[i];
      // The results get `keep`, because this may run inside whatever `tidy` the thread happens to be in.
      const average = keep(tensor(all.slice(start, end), [...shape], 'float32'));
      averages[key] = name === undefined ? average : { name, tensor: average };
    });
    return averages as G;
  });
}
