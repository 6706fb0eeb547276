/** The averaging of gradients that are laid end to end in one array. */
import { util } from '@tensorflow/tfjs-core';
import type { Compressor, Rounds } from '@tutti/compression';
import type { Collectives, Handle } from '@tutti/core';
import {
  assignCompressors,
  averageStretches,
  residualsOf,
  stretchesOf,
  uncompressedOf,
  type Assigned,
  type GradientSpan,
  type Stretch,
} from './compressed.js';
import { invalid, show, type Entry, type SharedOptions } from './tensors.js';

/** A value for each gradient, in a list by position or in a map by name. Any of them may be missing. */
export type PerGradient<T> = readonly (T | null | undefined)[] | Readonly<Record<string, T | null | undefined>>;

/** The options of `averageGradients`. */
export interface AverageOptions extends SharedOptions {
  /**
   * One compressor for all the gradients laid end to end, or a list or map with one for each. A gradient without one is
   * sent uncompressed.
   */
  compressor?: Compressor | PerGradient<Compressor>;
  /**
   * Holds what compression has dropped, and must be as long as all the gradients together. By default, a residual is
   * kept for each compressor. With `null`, what is dropped is lost.
   */
  residual?: Float32Array | null;
  /** The size of a bucket, for the gradients that are sent uncompressed. */
  bucketBytes?: number;
}

export const AVERAGE_OPTIONS = ['compressor', 'residual', 'bucketBytes'];

/** A gradient's shape, or undefined for a null gradient. */
export type Shape = readonly number[] | undefined;

/** Lays gradients of the given shapes end to end. */
export function layOut(shapes: readonly Shape[]): GradientSpan[] {
  let end = 0;
  return shapes.map((shape) => {
    const start = end;
    end += shape === undefined ? 0 : util.sizeFromShape([...shape]);
    return { shape, start, end };
  });
}

export const lengthOf = (spans: readonly GradientSpan[]): number => spans.at(-1)?.end ?? 0;

export function checkCount(where: string, name: string, value: number | undefined): void {
  if (value !== undefined && !(Number.isSafeInteger(value) && value >= 1))
    throw invalid(`${where}: \`${name}\` must be an integer of at least 1, but is ${show(value)}.`);
}

/**
 * Averages gradients by a call's options. The constructor checks those options that do not depend on the gradients'
 * shapes.
 */
export class Averaging {
  private readonly assigned: readonly Assigned[];

  constructor(
    private readonly where: string,
    gradients: readonly Entry[],
    private readonly options: AverageOptions,
  ) {
    const { bucketBytes, compressor, residual } = options;
    checkCount(where, 'bucketBytes', bucketBytes);
    if (residual !== undefined && residual !== null) {
      if (compressor === undefined) throw invalid(`${where}: \`residual\` needs a \`compressor\`.`);
      if (!(residual instanceof Float32Array)) throw invalid(`${where}: \`residual\` must be a Float32Array.`);
    }
    this.assigned = assignCompressors(where, compressor, gradients);
  }

  /** Throws if the compressors or the residual do not suit gradients of these shapes. */
  stretchesFor(spans: readonly GradientSpan[]): Stretch[] {
    return stretchesOf(this.where, this.assigned, this.options.residual, spans);
  }

  /** The compressors, as the ranks compare them. */
  get signature(): string {
    return this.assigned
      .map(({ compressor, index }) => `${compressor.name} for ${index === undefined ? 'all' : `gradient ${index}`}`)
      .join('; ');
  }

  /** Runs `body` as one collective, in which the ranks compare their compressors. */
  compose<T>(comm: Collectives, body: (inner: Collectives) => Rounds<T>): Handle<T> {
    const { label, signal, timeoutMs, residual } = this.options;
    const { signature } = this;
    const writes = residualsOf(this.assigned, residual);
    return comm.compose({ label, signal, timeoutMs, name: 'averageGradients', signature, writes }, body);
  }

  /** Averages `all` in place. */
  *rounds(inner: Collectives, spans: readonly GradientSpan[], all: Float32Array): Rounds {
    const stretches = this.stretchesFor(spans);
    const whole = uncompressedOf(spans, stretches).map((i) => all.subarray(spans[i].start, spans[i].end));
    if (whole.length > 0) yield inner.allReduceBucketed(whole, { op: 'avg', bucketBytes: this.options.bucketBytes });
    yield* averageStretches(inner, stretches, all);
  }
}
