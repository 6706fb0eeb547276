/** Checks of the arguments that operations share. */
import { PreMulSum } from '../runtime/calls/pre-mul-sum.js';
import { checkCount, checkInteger, checkOptions, NO_OPTIONS, type Given } from '../checks.js';
import { checkAttached, typeOfArray } from '../data/arrays.js';
import type { ElementType, TypedArray } from '../data/dtypes.js';
import { Region, type Elements } from '../data/region.js';
import { isDeviceBuffer, openBuffer } from '../device/regions.js';
import { invalid, TuttiError } from '../errors.js';
import { checkOp, commonOp, type Reduction } from '../data/ops/reduction.js';
import type { Scope } from '../runtime/operation.js';
import { show } from '../wording.js';

/**
 * The option names that an operation accepts. Up to four of them are the operation's own. Those are also kept in
 * fields, because four comparisons cost less than a lookup in a set. An unused field holds 'dtype', which every
 * operation takes.
 */
export class OptionNames {
  readonly all: ReadonlySet<string>;

  constructor(
    readonly first = 'dtype',
    readonly second = 'dtype',
    readonly third = 'dtype',
    readonly fourth = 'dtype',
  ) {
    const common = ['dtype', 'algorithm', 'reproducible', 'label', 'signal', 'timeoutMs'];
    this.all = new Set([...[first, second, third, fourth].filter((name) => name !== 'dtype'), ...common]);
  }
}

export function optionNames(...own: [string?, string?, string?, string?]): OptionNames {
  return new OptionNames(...own);
}

export function checkOpen({ context, queue, parent }: Scope, where: string): void {
  if (parent === undefined ? context.closing !== undefined : queue.ended) throw closed(where, parent !== undefined);
}

function closed(where: string, isInner: boolean): TuttiError {
  const what = isInner ? 'the composed call that `inner` belongs to has ended' : 'the communicator is closed';
  return new TuttiError('ERR_CLOSED', `${where}: ${what}.`);
}

/** The first step of every operation: checks that the communicator is open, and that the options have known names. */
export function enter(scope: Scope, where: string, options: unknown, known: OptionNames): Given {
  checkOpen(scope, where);
  return options === undefined
    ? NO_OPTIONS
    : hasOnly(options, known)
      ? options
      : checkOptions(where, options, known.all);
}

/** The fast check of `enter`: whether `options` is an object that has only the operation's own option names. */
function hasOnly(options: unknown, known: OptionNames): options is Given {
  if (typeof options !== 'object' || ArrayBuffer.isView(options) || Array.isArray(options)) return false;
  let any = false;
  for (const name in options) {
    if (name !== known.first && name !== known.second && name !== known.third && name !== known.fourth) return false;
    any = true;
  }
  return any;
}

/** Throws if `algorithm` was given to an operation that has no choice of algorithm. */
export function refuseAlgorithm(where: string, { algorithm }: Given): void {
  if (algorithm !== undefined)
    throw invalid(`${where}: \`algorithm\` cannot apply, as there is only one way to do this.`);
}

/**
 * Gives a buffer argument as a typed array, or as a region of device memory. Any other value is returned as it is, for
 * `typeOfArray` to refuse. The rare case is a function of its own, so that V8 inlines this one.
 */
export function elementsOf(where: string, name: string, value: unknown): Elements {
  return ArrayBuffer.isView(value) ? (value as Elements) : elementsOnDevice(where, name, value);
}

function elementsOnDevice(where: string, name: string, value: unknown): Elements {
  return value instanceof Region || !isDeviceBuffer(value) ? (value as Elements) : openBuffer(where, name, value);
}

/** As `elementsOf`, for an argument that must be in host memory. */
export function arrayOf(where: string, name: string, value: unknown): TypedArray {
  const elements = elementsOf(where, name, value);
  if (!(elements instanceof Region)) return elements;
  throw new TuttiError('ERR_UNSUPPORTED', `${where}: \`${name}\` must be in host memory. Read it into a typed array.`);
}

/** Checks a second buffer, whose dtype and length follow from the other arguments. */
export function matching(
  where: string,
  name: string,
  value: unknown,
  type: ElementType,
  length: number,
  options: Given,
): Elements {
  const array = elementsOf(where, name, value);
  const own = typeOfArray(where, name, array, options.dtype);
  if (own === type && array.length === length) return array;
  throw wrongBuffer(where, name, { type: own, length: array.length }, { type, length });
}

interface Shape {
  readonly type: ElementType;
  readonly length: number;
}

function wrongBuffer(where: string, name: string, found: Shape, wanted: Shape): TuttiError {
  return found.type === wanted.type
    ? invalid(`${where}: \`${name}\` must have ${wanted.length} elements, but has ${found.length}.`)
    : invalid(
        `${where}: \`${name}\` must hold ${wanted.type.name}, as the other buffer does, but holds ${found.type.name}.`,
      );
}

export function rankOf({ context }: Scope, where: string, name: string, value: unknown): number {
  return checkInteger(where, name, value, 0, context.size - 1);
}

export function opOf(scope: Scope, where: string, op: unknown): Reduction {
  return commonOp(op) ?? uncommonOp(scope, where, op);
}

function uncommonOp(scope: Scope, where: string, op: unknown): Reduction {
  const reduction = checkOp(where, op);
  // A composed call that was given the op before its `dispose` may go on using it.
  if (reduction instanceof PreMulSum && scope.parent?.special?.op !== reduction)
    reduction.checkUsable(where, scope.context);
  return reduction;
}

/** Checks a list of counts, and returns a copy so that the user may change theirs. */
export function countsOf({ context }: Scope, where: string, name: string, value: unknown): number[] {
  if (ArrayBuffer.isView(value) && !(value instanceof DataView)) checkAttached(where, name, value as TypedArray);
  if ((!Array.isArray(value) && !ArrayBuffer.isView(value)) || (value as unknown[]).length !== context.size) {
    const length = ArrayBuffer.isView(value) ? ` of ${(value as TypedArray).length}` : '';
    throw invalid(
      `${where}: \`${name}\` must list a count for each of the ${context.size} ranks, but is ${show(value)}${length}.`,
    );
  }
  return Array.from(value as unknown[], (count, rank) => checkCount(where, `${name}[${rank}]`, count));
}

/** The sum of the counts of the ranks below `end`. */
export function total(counts: readonly number[], end = counts.length): number {
  let sum = 0;
  for (let rank = 0; rank < end; rank++) sum += counts[rank];
  return sum;
}

export function checkTotal(where: string, name: string, counts: readonly number[], length: number): void {
  if (total(counts) === length) return;
  throw invalid(
    `${where}: \`${name}\` must add up to the ${length} elements of \`data\`, but adds up to ${total(counts)}.`,
  );
}

/** Each rank's share of `length` elements. If they do not divide evenly, the error suggests the option `remedy`. */
export function evenShare({ context }: Scope, where: string, name: string, length: number, remedy: string): number {
  if (length % context.size === 0) return length / context.size;
  throw invalid(
    `${where}: \`${name}\` has ${length} elements, which ${context.size} ranks cannot share evenly. Pass \`${remedy}\`.`,
  );
}
