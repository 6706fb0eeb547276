/** Which gradients are compressed by what, and their residuals. */
import type { Tensor } from '@tensorflow/tfjs-core';
import { allReduceCompressed, type Compressor, type Rounds } from '@tutti/compression';
import type { Collectives } from '@tutti/core';
import { entriesOf, invalid, type Entry } from './tensors.js';

/** A gradient's place among all of them, laid end to end. */
export interface Placed extends Entry<Tensor | undefined> {
  readonly start: number;
  readonly end: number;
}

/** A stretch of the gradients that one compressor serves. */
export interface Stretch {
  readonly compressor: Compressor;
  readonly start: number;
  readonly end: number;
  readonly residual: Float32Array | null;
}

const keptResiduals = new WeakMap<Compressor, Float32Array>();

function isCompressor(value: unknown): value is Compressor {
  return typeof (value as Partial<Compressor> | null | undefined)?.exchange === 'function';
}

function assign(
  where: string,
  given: unknown,
  gradients: readonly Placed[],
  total: number,
): Omit<Stretch, 'residual'>[] {
  if (given === undefined) return [];
  if (isCompressor(given)) return [{ compressor: given, start: 0, end: total }];
  if (typeof given !== 'object')
    throw invalid(`${where}: \`compressor\` must be a Compressor, or one for each gradient.`);
  const names = gradients.map(({ key, name }) => (Array.isArray(given) ? key : (name ?? key)));
  const seen = new Set<Compressor>();
  return entriesOf(where, 'compressor', given).flatMap(({ key, path, value }) => {
    if (value === undefined || value === null) return [];
    const gradient = gradients[names.indexOf(key)] as Placed | undefined;
    if (!isCompressor(value)) throw invalid(`${where}: \`${path}\` must be a Compressor.`);
    if (gradient === undefined) throw invalid(`${where}: \`${path}\` has no gradient. They are ${names.join(', ')}.`);
    if (seen.has(value)) throw invalid(`${where}: \`${path}\` is listed twice. Make a compressor for each gradient.`);
    seen.add(value);
    return gradient.value === undefined ? [] : [{ compressor: value, start: gradient.start, end: gradient.end }];
  });
}

function keptResidual(where: string, compressor: Compressor, length: number): Float32Array {
  const residual = keptResiduals.get(compressor) ?? new Float32Array(length);
  keptResiduals.set(compressor, residual);
  if (residual.length === length) return residual;
  throw invalid(
    `${where}: ${compressor.name} has served ${residual.length} elements, and is now given ${length}. ` +
      'Make a new compressor for other gradients.',
  );
}

/**
 * Assigns the gradients to compressors. It checks everything at the call, as an error in a later round would fail the
 * communicator.
 */
export function stretchesOf(
  where: string,
  given: unknown,
  residual: unknown,
  gradients: readonly Placed[],
  total: number,
): Stretch[] {
  if (residual !== undefined && residual !== null) {
    if (given === undefined) throw invalid(`${where}: \`residual\` needs a \`compressor\`.`);
    if (!(residual instanceof Float32Array) || residual.length !== total)
      throw invalid(
        `${where}: \`residual\` must be a Float32Array of ${total} elements, as all the gradients have together.`,
      );
  }
  return assign(where, given, gradients, total).map(({ compressor, start, end }) => {
    compressor.check?.(end - start);
    const part =
      residual === undefined ? keptResidual(where, compressor, end - start) : residual && residual.subarray(start, end);
    return { compressor, start, end, residual: part };
  });
}

/**
 * Averages each stretch in turn. If one fails, the residuals and states of those before it are restored, since their
 * results are lost with the call.
 */
export function* averageStretches(inner: Collectives, stretches: readonly Stretch[], all: Float32Array): Rounds {
  let undo: (() => void)[] = [];
  try {
    for (const stretch of stretches) {
      const { compressor, start, end, residual } = stretch;
      const before = stretch === stretches.at(-1) ? undefined : ([compressor.save(), residual?.slice()] as const);
      yield allReduceCompressed(inner, all.subarray(start, end), { compressor, residual, op: 'avg' });
      if (before === undefined) continue;
      undo.push(() => {
        compressor.restore(before[0]);
        residual?.set(before[1]!);
      });
    }
    undo = [];
  } finally {
    for (const putBack of undo) putBack();
  }
}
