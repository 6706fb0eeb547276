/** Checks the arguments of `comm.grid`. */
import { checkCount, checkInteger, type Given } from '../../checks.js';
import { invalid } from '../../errors.js';
import { show } from '../../wording.js';
import { product } from './cells.js';
import type { Axis } from './decomposition.js';

const WHERE = 'grid';
const MOST_AXES = 4;

export const GRID_OPTIONS = new Set(['ghosts', 'periodic', 'corners', 'ranks', 'label', 'signal', 'timeoutMs']);

const isList = (value: unknown): value is ArrayLike<unknown> =>
  Array.isArray(value) || (ArrayBuffer.isView(value) && !(value instanceof DataView));

export function checkBoolean(name: string, value: unknown): boolean {
  if (typeof value === 'boolean') return value;
  throw invalid(`${WHERE}: \`${name}\` must be true or false, but is ${show(value)}.`);
}

/** An option that has a value for each axis, or one for them all. */
function perAxis<T>(name: string, value: unknown, axes: number, check: (name: string, value: unknown) => T): T[] {
  if (!isList(value)) return Array.from({ length: axes }, () => check(name, value));
  if (value.length !== axes)
    throw invalid(`${WHERE}: \`${name}\` must have a value for each of the ${axes} axes, but has ${value.length}.`);
  return Array.from(value, (one, axis) => check(`${name}[${axis}]`, one));
}

export function axesOf(shape: unknown, options: Given, size: number): Axis[] {
  if (!isList(shape) || shape.length < 1 || shape.length > MOST_AXES)
    throw invalid(
      `${WHERE}: \`shape\` must list the lengths of 1 to ${MOST_AXES} axes, such as [ny, nx], but is ${show(shape)}.`,
    );
  const axes = shape.length;
  const count = (name: string, value: unknown): number => checkCount(WHERE, name, value);
  const lengths = perAxis('shape', shape, axes, count);
  if (product(lengths) > Number.MAX_SAFE_INTEGER) throw invalid(`${WHERE}: \`shape\` has more than 2^53 cells.`);
  const ghosts = perAxis('ghosts', options.ghosts ?? 0, axes, count);
  const periodic = perAxis('periodic', options.periodic ?? false, axes, checkBoolean);
  if (options.ranks !== undefined && !isList(options.ranks))
    throw invalid(
      `${WHERE}: \`ranks\` must list how many ranks each axis has, with 0 for a free one, but is ${show(options.ranks)}.`,
    );
  const ranks = perAxis('ranks', options.ranks ?? 0, axes, (name, value) => checkInteger(WHERE, name, value, 0, size));
  return lengths.map((length, axis) => ({
    length,
    ghosts: ghosts[axis],
    isPeriodic: periodic[axis],
    ranks: ranks[axis],
  }));
}
