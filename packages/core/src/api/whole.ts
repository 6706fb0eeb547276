/** The collectives whose buffers are one block: reductions, scans, broadcast and barrier. */
import type { Collective } from '../backend/engine.js';
import { COLLECTIVES } from '../runtime/calls/collectives.js';
import type { Given } from '../checks.js';
import { overlap, typeOfArray } from '../data/arrays.js';
import { TYPES } from '../data/dtypes.js';
import { invalid } from '../errors.js';
import { identityOf } from '../data/ops/identity.js';
import type { Special } from '../runtime/call.js';
import type { Handle } from '../runtime/handle.js';
import type { Scope } from '../runtime/operation.js';
import { openShortPath } from '../runtime/short-path.js';
import { elementsOf, enter, matching, opOf, optionNames, rankOf } from './arguments.js';
import { withMemoryOf, start } from './placement.js';

const PLAIN = optionNames();
const ROOTED = optionNames('root');
const REDUCING = optionNames('op', 'out');
const ROOTED_REDUCING = optionNames('root', 'op', 'out');
const F64 = TYPES.f64;
const SCALAR: Special = { scalar: true };

/** Runs `allReduce`, `scan` or `exclusiveScan`. */
export function reduceOnAll(scope: Scope, collective: Collective, data: unknown, given: unknown): Handle<unknown> {
  const options = enter(scope, collective.name, given, REDUCING);
  if (typeof data !== 'number' && typeof data !== 'bigint')
    return submitReduction(scope, collective, data, 0, options, undefined);
  if (options.out !== undefined)
    throw invalid(`${collective.name}: \`out\` cannot go with a single number, which is returned.`);
  const scalar = scalarArrayOf(scope, collective.name, data);
  if (typeof data === 'bigint' || options.dtype !== undefined || collective.from === 'below')
    return submitReduction(scope, collective, scalar, 0, options, SCALAR);
  const op = opOf(scope, collective.name, options.op);
  return start(scope, collective, F64, 1, op, 0, scalar, scalar, undefined, options, SCALAR);
}

/**
 * Gives an array of one element that holds the number passed to a call. A call that starts at once on the short path
 * borrows the array in the rank's seat, which no other call uses until this one has ended.
 */
export function scalarArrayOf(scope: Scope, where: string, value: number | bigint): Float64Array | BigInt64Array {
  const path = openShortPath(scope);
  if (typeof value === 'bigint') return (path?.bigint ?? new BigInt64Array(1)).fill(checkI64(where, value));
  const scalar = path?.number ?? new Float64Array(1);
  scalar[0] = value;
  return scalar;
}

function checkI64(where: string, value: bigint): bigint {
  if (BigInt.asIntN(64, value) === value) return value;
  throw invalid(`${where}: \`data\` must fit i64, but is ${value}n. Use a BigUint64Array for u64.`);
}

export function reduce(scope: Scope, data: unknown, given: unknown): Handle<unknown> {
  const options = enter(scope, 'reduce', given, ROOTED_REDUCING);
  const root = rankOf(scope, 'reduce', 'root', options.root);
  if (typeof data !== 'number' && typeof data !== 'bigint')
    return submitReduction(scope, COLLECTIVES.reduce, data, root, options, undefined);
  if (options.out !== undefined) throw invalid('reduce: `out` cannot go with a single number, which is returned.');
  return submitReduction(scope, COLLECTIVES.reduce, scalarArrayOf(scope, 'reduce', data), root, options, SCALAR);
}

function submitReduction(
  scope: Scope,
  collective: Collective,
  data: unknown,
  root: number,
  given: Given,
  special: Special | undefined,
): Handle<unknown> {
  const { context } = scope;
  const where = collective.name;
  const options = withMemoryOf(scope, where, given, data);
  const input = elementsOf(where, 'data', data);
  const type = typeOfArray(where, 'data', input, options.dtype);
  const op = opOf(scope, where, options.op);
  const { length } = input;
  if (collective.onlyRootReceives && context.rank !== root) {
    return start(scope, collective, type, length, op, root, input, undefined, undefined, options, undefined);
  }
  const { out = data } = options;
  const output = out === data ? input : matching(where, 'out', out, type, length, options);
  if (output !== input && overlap(input, output) && output.byteOffset !== input.byteOffset)
    special = { copiesInput: true };
  if (collective.from === 'below') {
    // Every rank checks for an identity, so that the call is refused on all or on none.
    const identity = identityOf(where, op, type, input);
    if (context.rank === 0) special = { ...special, identity };
  }
  return start(scope, collective, type, length, op, root, input, output, out, options, special);
}

export function broadcast(scope: Scope, data: unknown, given: unknown): Handle<unknown> {
  const where = 'broadcast';
  if (typeof data === 'number' || typeof data === 'bigint') return broadcastNumber(scope, data, given);
  const options = withMemoryOf(scope, where, enter(scope, where, given, ROOTED), data);
  const array = elementsOf(where, 'data', data);
  const type = typeOfArray(where, 'data', array, options.dtype);
  const root = rankOf(scope, where, 'root', options.root);
  const input = scope.context.rank === root ? array : undefined;
  const output = input === undefined ? array : undefined;
  const { length } = array;
  return start(scope, COLLECTIVES.broadcast, type, length, undefined, root, input, output, data, options, undefined);
}

function broadcastNumber(scope: Scope, data: number | bigint, given: unknown): Handle<unknown> {
  const where = 'broadcast';
  const options = enter(scope, where, given, ROOTED);
  const root = rankOf(scope, where, 'root', options.root);
  const scalar = scalarArrayOf(scope, where, data);
  const type =
    typeof data === 'number' && options.dtype === undefined ? F64 : typeOfArray(where, 'data', scalar, options.dtype);
  return scope.context.rank === root
    ? start(scope, COLLECTIVES.broadcast, type, 1, undefined, root, scalar, undefined, data, options, undefined)
    : start(scope, COLLECTIVES.broadcast, type, 1, undefined, root, undefined, scalar, undefined, options, SCALAR);
}

export function barrier(scope: Scope, given: unknown): Handle<unknown> {
  const options = enter(scope, 'barrier', given, PLAIN);
  const collective = COLLECTIVES.barrier;
  return start(scope, collective, TYPES.u8, 0, undefined, 0, undefined, undefined, undefined, options, undefined);
}
