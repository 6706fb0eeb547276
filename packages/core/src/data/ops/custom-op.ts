import { checkInteger, checkOptions } from '../../checks.js';
import { bytesOf, checkAttached } from '../arrays.js';
import type { ArrayClass, TypedArray } from '../dtypes.js';
import { invalid } from '../../errors.js';
import { platform } from '#platform';
import { show } from '../../wording.js';
import { Reduction, type CustomOp } from './reduction.js';

/** What `customOp` takes besides its function. */
export interface CustomOpOptions {
  /** The op's name, which must be the same on every rank. */
  name: string;
  /** How many elements make one record. The op is always given whole records. The default is 1. */
  width?: number;
  /** What `exclusiveScan` gives rank 0: one value for every element, or one record. */
  identity?: number | bigint | ArrayLike<number> | ArrayLike<bigint>;
}

export class Custom extends Reduction {
  constructor(
    private readonly combine: (left: TypedArray, right: TypedArray) => unknown,
    readonly name: string,
    width: number,
    readonly identity: readonly (number | bigint)[] | undefined,
  ) {
    super('custom', width);
  }

  /**
   * Folds `sources` in order into the only target or, with `prefixes`, each prefix into its own.
   * The user's function sees copies, so whatever it does or keeps, it cannot touch a buffer.
   */
  fold(Class: ArrayClass, sources: readonly Uint8Array[], targets: readonly Uint8Array[], prefixes: boolean): void {
    const length = sources[0].length / Class.BYTES_PER_ELEMENT;
    const left = new Class(length);
    const right = new Class(length);
    const leftBytes = bytesOf(left);
    const rightBytes = bytesOf(right);
    platform.copy(leftBytes, sources[0]);
    for (let k = 1; k < sources.length; k++) {
      platform.copy(rightBytes, sources[k]);
      if (prefixes) platform.copy(targets[k - 1], leftBytes);
      const returned = this.combine(left, right);
      if (returned instanceof Promise || (returned !== left && ArrayBuffer.isView(returned))) {
        throw invalid(
          `it must fold \`right\` into \`left\` in place, before it returns, but returned ${show(returned)}.`,
        );
      }
    }
    platform.copy(targets[targets.length - 1], leftBytes);
  }
}

const KNOWN = new Set(['name', 'width', 'identity']);
const MAX_WIDTH = 2 ** 20;

function checkIdentity(identity: unknown, width: number): (number | bigint)[] {
  const isScalar = (value: unknown): boolean => typeof value === 'number' || typeof value === 'bigint';
  if (ArrayBuffer.isView(identity) && !(identity instanceof DataView))
    checkAttached('customOp', 'identity', identity as TypedArray);
  const listed = ArrayBuffer.isView(identity) || Array.isArray(identity);
  const isRecord = listed && (identity as ArrayLike<unknown>).length === width;
  const record = isRecord ? Array.from(identity as ArrayLike<unknown>) : new Array<unknown>(width).fill(identity);
  if (record.length === width && record.every(isScalar)) return record as (number | bigint)[];
  throw invalid(`customOp: \`identity\` must be a number, a bigint or an array of ${width}, but is ${show(identity)}.`);
}

/**
 * Makes an op of a function that folds the array `right` into `left`. Ranks are folded from left to right,
 * so the function need not be commutative or associative. It is called on pieces of the data, on any rank.
 */
export function customOp<A extends TypedArray = Float64Array>(
  combine: (left: A, right: A) => void,
  options: CustomOpOptions,
): CustomOp {
  if (typeof combine !== 'function')
    throw invalid(`customOp: \`combine\` must be a function, but is ${show(combine)}.`);
  const { name, width = 1, identity } = checkOptions('customOp', options, KNOWN);
  if (typeof name !== 'string' || name === '') {
    throw invalid(
      `customOp: \`name\` must be a string that is not empty, but is ${show(name)}. Ranks compare ops by it.`,
    );
  }
  const elements = checkInteger('customOp', 'width', width, 1, MAX_WIDTH);
  const record = identity === undefined ? undefined : checkIdentity(identity, elements);
  return new Custom(combine as Custom['combine'], name, elements, record) as unknown as CustomOp;
}
