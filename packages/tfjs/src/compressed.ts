/** Which gradients are compressed by what, and their residuals. */
import { allReduceCompressed, type Compressor, type Rounds } from '@tutti/compression';
import type { Collectives } from '@tutti/core';
import { entriesOf, invalid, type Entry } from './tensors.js';

/** Where one gradient lies when all are laid end to end. */
export interface GradientSpan {
  /** Undefined for a null gradient, which takes no room. */
  readonly shape: readonly number[] | undefined;
  readonly start: number;
  readonly end: number;
}

/** A compressor, and the position of its gradient unless it serves them all. */
export interface Assigned {
  readonly compressor: Compressor;
  readonly index?: number;
}

/** A stretch of the gradients that one compressor serves. */
export interface Stretch {
  readonly compressor: Compressor;
  readonly start: number;
  readonly end: number;
  readonly residual: Float32Array | null;
}

const keptResiduals = new WeakMap<Compressor, Float32Array>();
/** For a residual that spans all the gradients, the positions of those that were null when it was first used. */
const nullsOfResiduals = new WeakMap<Float32Array, string>();

function isCompressor(value: unknown): value is Compressor {
  return typeof (value as Partial<Compressor> | null | undefined)?.exchange === 'function';
}

export function assignCompressors(where: string, given: unknown, gradients: readonly Entry[]): Assigned[] {
  if (given === undefined) return [];
  if (isCompressor(given)) return [{ compressor: given }];
  if (typeof given !== 'object')
    throw invalid(`${where}: \`compressor\` must be a Compressor, or one for each gradient.`);
  const names = gradients.map(({ key, name }) => (Array.isArray(given) ? key : (name ?? key)));
  const seen = new Set<Compressor>();
  return entriesOf(where, 'compressor', given).flatMap(({ key, path, value }) => {
    if (value === undefined || value === null) return [];
    const index = names.indexOf(key);
    if (!isCompressor(value)) throw invalid(`${where}: \`${path}\` must be a Compressor.`);
    if (index < 0) throw invalid(`${where}: \`${path}\` has no gradient. They are ${names.join(', ')}.`);
    if (seen.has(value)) throw invalid(`${where}: \`${path}\` is listed twice. Make a compressor for each gradient.`);
    seen.add(value);
    return [{ compressor: value, index }];
  });
}

function keptResidual(where: string, compressor: Compressor, length: number): Float32Array {
  const residual = keptResiduals.get(compressor) ?? new Float32Array(length);
  keptResiduals.set(compressor, residual);
  if (residual.length === length) return residual;
  throw invalid(
    `${where}: ${compressor.name} has served ${residual.length} elements, and is now given ${length}. ` +
      'Make a new compressor for other gradients, and one for each gradient if some are null only at times.',
  );
}

/**
 * Throws if the null gradients differ from those of the residual's first call. What the residual holds for one gradient
 * would otherwise be added to another.
 */
function checkNulls(where: string, residual: Float32Array, gradients: readonly GradientSpan[]): void {
  const nulls = gradients.flatMap(({ shape }, i) => (shape === undefined ? [i] : [])).join(', ');
  const before = nullsOfResiduals.get(residual) ?? nulls;
  nullsOfResiduals.set(residual, before);
  if (before === nulls) return;
  throw invalid(
    `${where}: the gradients [${nulls}] are null on every rank, but the residual is that of a call in which ` +
      `[${before}] were. Pass zeros for them, or make a compressor for each gradient and leave out \`residual\`.`,
  );
}

/** The residuals that a call may write, of those that exist before it. */
export function residualsOf(assigned: readonly Assigned[], given: Float32Array | null | undefined): Float32Array[] {
  const residuals = given === undefined ? assigned.map(({ compressor }) => keptResiduals.get(compressor)) : [given];
  return residuals.flatMap((residual) => (residual ? [residual] : []));
}

/** Throws if a compressor or the residual does not suit the gradients' lengths. */
export function stretchesOf(
  where: string,
  assigned: readonly Assigned[],
  given: Float32Array | null | undefined,
  gradients: readonly GradientSpan[],
): Stretch[] {
  const total = gradients.at(-1)?.end ?? 0;
  if (given) {
    if (given.length !== total)
      throw invalid(
        `${where}: \`residual\` must be a Float32Array of ${total} elements, as all the gradients have together.`,
      );
    checkNulls(where, given, gradients);
  }
  return assigned.flatMap(({ compressor, index }) => {
    const { shape, start, end } = index === undefined ? { shape: [total], start: 0, end: total } : gradients[index];
    if (shape === undefined) return [];
    compressor.check?.(end - start);
    if (given !== undefined) return [{ compressor, start, end, residual: given && given.subarray(start, end) }];
    const residual = keptResidual(where, compressor, end - start);
    if (index === undefined) checkNulls(where, residual, gradients);
    return [{ compressor, start, end, residual }];
  });
}

/** The positions of the gradients that no compressor serves. */
export function uncompressedOf(gradients: readonly GradientSpan[], stretches: readonly Stretch[]): number[] {
  return gradients.flatMap(({ start, end }, i) =>
    stretches.some((stretch) => stretch.start <= start && end <= stretch.end) ? [] : [i],
  );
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
