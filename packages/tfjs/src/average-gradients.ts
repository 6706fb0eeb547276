import { keep, tensor, type Tensor } from '@tensorflow/tfjs-core';
import type { Compressor } from '@tutti/compression';
import type { Collectives, Handle } from '@tutti/core';
import { averageStretches, stretchesOf, type Placed, type Stretch } from './compressed.js';
import {
  checkCall,
  checkTensor,
  describe,
  entriesOf,
  invalid,
  type Entry,
  type Named,
  type SharedOptions,
} from './tensors.js';

const NAME = 'averageGradients';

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

export const AVERAGE_OPTIONS = ['compressor', 'residual', 'bucketBytes'];

/** The averaging of gradients of certain shapes, laid end to end in one array. Making it checks the options. */
export class Averaging {
  readonly placed: readonly Placed[];
  readonly length: number;
  private readonly stretches: readonly Stretch[];

  constructor(
    where: string,
    gradients: readonly Entry<Tensor | undefined>[],
    private readonly options: AverageOptions,
  ) {
    const { bucketBytes, compressor, residual } = options;
    if (bucketBytes !== undefined && !(Number.isSafeInteger(bucketBytes) && bucketBytes >= 1))
      throw invalid(`${where}: \`bucketBytes\` must be an integer of at least 1, but is ${String(bucketBytes)}.`);
    let end = 0;
    this.placed = gradients.map((entry) => ({ ...entry, start: end, end: (end += entry.value?.size ?? 0) }));
    this.length = end;
    this.stretches = stretchesOf(where, compressor, residual, this.placed, end);
  }

  /** Averages `all` in place, as one collective that resolves to what `finish` then returns. */
  run<T>(comm: Collectives, all: Float32Array, finish: () => T): Handle<T> {
    const { placed, stretches } = this;
    const { label, signal, timeoutMs, bucketBytes } = this.options;
    const whole = placed
      .filter(({ start, end }) => !stretches.some((stretch) => stretch.start <= start && end <= stretch.end))
      .map(({ start, end }) => all.subarray(start, end));
    const compressors = stretches.map(({ compressor, start }) => `; ${compressor.name} from element ${start}`);
    const signature = describe(placed) + compressors.join('');
    const writes = stretches.flatMap(({ residual }) => (residual === null ? [] : [residual]));
    return comm.compose({ label, signal, timeoutMs, name: NAME, signature, writes }, function* (inner) {
      if (whole.length > 0) yield inner.allReduceBucketed(whole, { op: 'avg', bucketBytes });
      yield* averageStretches(inner, stretches, all);
      return finish();
    });
  }
}

/**
 * Resolves to the ranks' averages as new tensors, which the caller disposes, in a list or map like `gradients`.
 * Those are read within the call and never change. Every rank gets the same bits.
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
  const averaging = new Averaging(NAME, entries, options);
  const all = new Float32Array(averaging.length);
  for (const { value, start } of averaging.placed) if (value !== undefined) all.set(value.dataSync(), start);
  // In the caller's order of names, by which optimizers such as Adam find each variable's moments.
  const averages = (Array.isArray(gradients) ? [...(gradients as unknown[])] : { ...gradients }) as Record<
    string,
    unknown
  >;
  return averaging.run(comm, all, () => {
    for (const { key, name, value, start, end } of averaging.placed) {
      if (value === undefined) continue;
      // The results get `keep`, because this may run inside whatever `tidy` the thread happens to be in.
      const average = keep(tensor(all.slice(start, end), value.shape, 'float32'));
      averages[key] = name === undefined ? average : { name, tensor: average };
    }
    return averages as G;
  });
}
