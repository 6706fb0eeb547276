import { keep, tensor, type Tensor } from '@tensorflow/tfjs-core';
import type { Compressor } from '@tutti/compression';
import type { Collectives, Handle } from '@tutti/core';
import { averageStretches, NAME, stretchesOf, type Placed } from './compressed.js';
import { checkCall, checkTensor, describe, entriesOf, invalid, type SharedOptions } from './tensors.js';

type Each<T> = readonly (T | null | undefined)[] | Readonly<Record<string, T | null | undefined>>;

/** A list or a map by name, as `tf.grads` and `tf.variableGrads` return. A frozen variable's gradient is null. */
export type Gradients = Each<Tensor>;

/** The options of `averageGradients`. */
export interface AverageOptions extends SharedOptions {
  /** One for all the gradients laid end to end, or a list or map like theirs. Those without one are sent whole. */
  compressor?: Compressor | Each<Compressor>;
  /** As long as all the gradients together. By default each compressor has one kept for it; `null` does without. */
  residual?: Float32Array | null;
  /** As in `allReduceBucketed`, for the gradients that are sent whole. */
  bucketBytes?: number;
}

function place(gradients: unknown): Placed[] {
  let end = 0;
  return entriesOf(NAME, 'gradients', gradients).map((entry) => {
    const value = entry.value === null || entry.value === undefined ? undefined : checkTensor(NAME, entry, ['float32']);
    return { ...entry, value, start: end, end: (end += value?.size ?? 0) };
  });
}

/**
 * Resolves to the ranks' averages as new tensors, which the caller disposes, in a list or map like `gradients`.
 * Those are read within the call and never change. Every rank gets the same bits.
 */
export function averageGradients<G extends Gradients>(
  comm: Collectives,
  gradients: G,
  options: AverageOptions = {},
): Handle<G> {
  const shared = checkCall(NAME, comm, options, ['compressor', 'residual', 'bucketBytes']);
  const { bucketBytes } = options;
  if (bucketBytes !== undefined && !(Number.isSafeInteger(bucketBytes) && bucketBytes >= 1))
    throw invalid(`${NAME}: \`bucketBytes\` must be an integer of at least 1, but is ${String(bucketBytes)}.`);
  const placed = place(gradients);
  const all = new Float32Array(placed.at(-1)?.end ?? 0);
  const stretches = stretchesOf(options.compressor, options.residual, placed, all.length);
  for (const { value, start } of placed) if (value !== undefined) all.set(value.dataSync(), start);
  const whole = placed
    .filter(({ start, end }) => !stretches.some((stretch) => stretch.start <= start && end <= stretch.end))
    .map(({ start, end }) => all.subarray(start, end));
  // In the caller's order of names, by which optimizers such as Adam find each variable's moments.
  const averages = (Array.isArray(gradients) ? [...(gradients as unknown[])] : { ...gradients }) as Record<
    string,
    unknown
  >;

  const compressors = stretches.map(({ compressor, start }) => `; ${compressor.name} from element ${start}`);
  const signature = describe(placed) + compressors.join('');
  const writes = stretches.flatMap(({ residual }) => (residual === null ? [] : [residual]));
  return comm.compose({ ...shared, name: NAME, signature, writes }, function* (inner) {
    if (whole.length > 0) yield inner.allReduceBucketed(whole, { op: 'avg', bucketBytes });
    yield* averageStretches(inner, stretches, all);
    // The results get `keep`, because this may run inside whatever `tidy` the thread happens to be in.
    for (const { key, value, start, end } of placed)
      if (value !== undefined) averages[key] = keep(tensor(all.slice(start, end), value.shape, 'float32'));
    return averages as G;
  });
}
