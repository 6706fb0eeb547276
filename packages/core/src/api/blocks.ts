/** The collectives with a block for each rank in their input, their output or both. */
import type { Collective } from '../backend/engine.js';
import { COLLECTIVES } from '../runtime/calls/collectives.js';
import type { CallPlan } from '../runtime/calls/plan.js';
import type { Given } from '../checks.js';
import { newArray, overlap, typeOfArray } from '../data/arrays.js';
import type { ElementType } from '../data/dtypes.js';
import type { Elements } from '../data/region.js';
import { invalid } from '../errors.js';
import type { Reduction } from '../data/ops/reduction.js';
import type { Special } from '../runtime/call.js';
import type { Handle } from '../runtime/handle.js';
import type { Scope } from '../runtime/operation.js';
import {
  elementsOf,
  checkOpen,
  checkTotal,
  countsOf,
  enter,
  evenShare,
  matching,
  opOf,
  optionNames,
  rankOf,
  total,
} from './arguments.js';
import { enqueue, withMemoryOf, start } from './placement.js';
import { scalarArrayOf } from './whole.js';

const ALL_GATHER = optionNames('out', 'counts');
const ROOTED = optionNames('root', 'out', 'counts');
const REDUCE_SCATTER = optionNames('op', 'out', 'counts');
const ALL_TO_ALL = optionNames('out', 'sendCounts', 'recvCounts');
const COPIES_INPUT: Special = { copiesInput: true };

/**
 * Starts a checked collective of blocks, where `ownLength` is the length of this rank's block. Equal `counts` are
 * treated as no counts, so that the call agrees with a rank that passes none, and can take the short path.
 */
// eslint-disable-next-line max-params -- an object of arguments would be an allocation on the short path
function startBlocks(
  scope: Scope,
  collective: Collective,
  type: ElementType,
  ownLength: number,
  counts: readonly number[] | undefined,
  op: Reduction | undefined,
  root: number,
  input: Elements | undefined,
  output: Elements | undefined,
  options: Given,
): Handle<unknown> {
  const { rank, planner } = scope.context;
  const result = output && (options.out ?? output);
  let special: Special | undefined;
  if (input !== undefined && output !== undefined && options.out !== undefined && overlap(input, output)) {
    // The call runs in place if one buffer is exactly this rank's block of the other. After any other overlap it reads
    // a copy of its input.
    const first = (counts === undefined ? rank * ownLength : total(counts, rank)) * type.bytes;
    if (input.byteOffset - output.byteOffset !== (collective.joinsOutput ? first : -first)) special = COPIES_INPUT;
  }
  if (counts === undefined || areAll(counts, ownLength))
    return start(scope, collective, type, ownLength, op, root, input, output, result, options, special);
  const plan = planner.planAfresh(collective.name, collective, type, 0, op, root, options, { counts });
  return enqueue(scope, plan, input, output, result, options, special);
}

const areAll = (counts: readonly number[], ownLength: number): boolean => counts.every((count) => count === ownLength);

/** The `counts` option, if given. This rank's count must be `ownLength`, the length of the buffer called `name`. */
function checkedCounts(
  scope: Scope,
  where: string,
  options: Given,
  name: string,
  ownLength: number,
): number[] | undefined {
  if (options.counts === undefined) return undefined;
  const { rank } = scope.context;
  const counts = countsOf(scope, where, 'counts', options.counts);
  if (counts[rank] === ownLength) return counts;
  throw invalid(
    `${where}: \`counts[${rank}]\` is ${counts[rank]}, but this rank's \`${name}\` has ${ownLength} elements.`,
  );
}

function outputFor(where: string, type: ElementType, length: number, input: Elements, options: Given): Elements {
  return options.out === undefined
    ? newArray(where, type, length, input)
    : matching(where, 'out', options.out, type, length, options);
}

export function allGather(scope: Scope, data: unknown, given: unknown): Handle<unknown> {
  if (typeof data !== 'number' && typeof data !== 'bigint') return gather(scope, COLLECTIVES.allGather, data, given);
  checkOpen(scope, 'allGather');
  return gather(scope, COLLECTIVES.allGather, scalarArrayOf(scope, 'allGather', data), given);
}

/** Runs `gather`, or `allGather` of an array. */
export function gather(scope: Scope, collective: Collective, data: unknown, given: unknown): Handle<unknown> {
  const { rank, size } = scope.context;
  const { name: where, onlyRootReceives } = collective;
  const options = withMemoryOf(scope, where, enter(scope, where, given, onlyRootReceives ? ROOTED : ALL_GATHER), data);
  const input = elementsOf(where, 'data', data);
  const type = typeOfArray(where, 'data', input, options.dtype);
  const root = onlyRootReceives ? rankOf(scope, where, 'root', options.root) : 0;
  const counts = checkedCounts(scope, where, options, 'data', input.length);
  const length = counts === undefined ? size * input.length : total(counts);
  const output = onlyRootReceives && rank !== root ? undefined : outputFor(where, type, length, input, options);
  return startBlocks(scope, collective, type, input.length, counts, undefined, root, input, output, options);
}

export function scatter(scope: Scope, data: unknown, given: unknown): Handle<unknown> {
  const { rank, size } = scope.context;
  const where = 'scatter';
  const options = withMemoryOf(scope, where, enter(scope, where, given, ROOTED), data);
  const output = elementsOf(where, 'out', options.out);
  const type = typeOfArray(where, 'out', output, options.dtype);
  const root = rankOf(scope, where, 'root', options.root);
  const counts = checkedCounts(scope, where, options, 'out', output.length);
  const input = rank === root ? elementsOf(where, 'data', data) : undefined;
  if (rank === root) {
    typeOfArray(where, 'data', input, options.dtype);
    if (counts === undefined) evenShare(scope, where, 'data', input!.length, 'counts');
    matching(where, 'data', input, type, counts === undefined ? size * output.length : total(counts), options);
  }
  return startBlocks(scope, COLLECTIVES.scatter, type, output.length, counts, undefined, root, input, output, options);
}

export function reduceScatter(scope: Scope, data: unknown, given: unknown): Handle<unknown> {
  const where = 'reduceScatter';
  const options = withMemoryOf(scope, where, enter(scope, where, given, REDUCE_SCATTER), data);
  const input = elementsOf(where, 'data', data);
  const type = typeOfArray(where, 'data', input, options.dtype);
  const counts = options.counts === undefined ? undefined : countsOf(scope, where, 'counts', options.counts);
  if (counts !== undefined) checkTotal(where, 'counts', counts, input.length);
  const ownLength = counts?.[scope.context.rank] ?? evenShare(scope, where, 'data', input.length, 'counts');
  const op = opOf(scope, where, options.op);
  const output = outputFor(where, type, ownLength, input, options);
  return startBlocks(scope, COLLECTIVES.reduceScatter, type, ownLength, counts, op, 0, input, output, options);
}

export function allToAll(scope: Scope, data: unknown, given: unknown): Handle<unknown> {
  const where = 'allToAll';
  const options = withMemoryOf(scope, where, enter(scope, where, given, ALL_TO_ALL), data);
  const input = elementsOf(where, 'data', data);
  const type = typeOfArray(where, 'data', input, options.dtype);
  const isEven = options.sendCounts === undefined && options.recvCounts === undefined;
  const count = isEven ? evenShare(scope, where, 'data', input.length, 'sendCounts') : 0;
  const plan = isEven ? undefined : planPairs(scope, type, input, options);
  const length = plan === undefined ? input.length : total(plan.request.recvCounts!);
  const output = outputFor(where, type, length, input, options);
  const result = options.out ?? output;
  const special = options.out !== undefined && overlap(input, output) ? COPIES_INPUT : undefined;
  return plan === undefined
    ? start(scope, COLLECTIVES.allToAll, type, count, undefined, 0, input, output, result, options, special)
    : enqueue(scope, plan, input, output, result, options, special);
}

/** Plans an allToAll with counts. A list of counts that is left out means equal shares of its buffer. */
function planPairs(scope: Scope, type: ElementType, input: Elements, options: Given): CallPlan {
  const where = 'allToAll';
  const { size, planner } = scope.context;
  const list = (name: string, buffer: string, value: unknown): number[] => {
    if (options[name] !== undefined) return countsOf(scope, where, name, options[name]);
    if (value === undefined)
      throw invalid(
        `${where}: \`sendCounts\` needs \`recvCounts\` or \`out\`. If this rank knows neither, use allToAllV.`,
      );
    const array = elementsOf(where, buffer, value);
    typeOfArray(where, buffer, array, options.dtype);
    return new Array<number>(size).fill(evenShare(scope, where, buffer, array.length, name));
  };
  const counts = list('sendCounts', 'data', input);
  const recvCounts = list('recvCounts', 'out', options.out);
  checkTotal(where, 'sendCounts', counts, input.length);
  return planner.planAfresh(where, COLLECTIVES.allToAll, type, 0, undefined, 0, options, { counts, recvCounts });
}
