/** The collectives with a block for each rank in their input, their output or both. */
import type { Collective } from '../backend/engine.js';
import type { Special } from '../calls/call.js';
import { COLLECTIVES } from '../calls/collectives.js';
import type { CallPlan } from '../calls/plan.js';
import type { Given } from '../checks.js';
import { newArray, overlap, typeOfArray } from '../data/arrays.js';
import type { ElementType } from '../data/dtypes.js';
import type { Elements } from '../data/region.js';
import { invalid } from '../errors.js';
import type { Reduction } from '../ops/reduction.js';
import type { Handle } from '../runtime/handle.js';
import type { Scope } from '../runtime/operation.js';
import {
  elementsOf,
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
import { placed, start } from './placement.js';

const ALL_GATHER = optionNames('out', 'counts');
const ROOTED = optionNames('root', 'out', 'counts');
const REDUCE_SCATTER = optionNames('op', 'out', 'counts');
const ALL_TO_ALL = optionNames('out', 'sendCounts', 'recvCounts');
const COPIES_INPUT: Special = { copiesInput: true };

/** Equal counts make the same call as none, so that they agree with a rank that passes none, and take the fast path. */
function planBlocks(
  { context: { planner } }: Scope,
  collective: Collective,
  type: ElementType,
  own: number,
  counts: readonly number[] | undefined,
  op: Reduction | undefined,
  root: number,
  options: Given,
): CallPlan {
  if (counts === undefined || counts.every((count) => count === own))
    return planner.plan(collective, type, own, op, root, options);
  return planner.planAfresh(collective.name, collective, type, 0, op, root, options, { counts });
}

function ownCounts(scope: Scope, where: string, options: Given, name: string, own: number): number[] | undefined {
  if (options.counts === undefined) return undefined;
  const { rank } = scope.context;
  const counts = countsOf(scope, where, 'counts', options.counts);
  if (counts[rank] === own) return counts;
  throw invalid(`${where}: \`counts[${rank}]\` is ${counts[rank]}, but this rank's \`${name}\` has ${own} elements.`);
}

/** `part` may be this rank's own block of `whole`. Any other overlap makes the call read a copy of its input. */
function aliasing({ context: { rank } }: Scope, plan: CallPlan, part: Elements, whole: Elements): Special | undefined {
  if (!overlap(part, whole)) return undefined;
  const { counts } = plan.request;
  const first = counts === undefined ? rank * plan.count : total(counts, rank);
  return part.byteOffset === whole.byteOffset + first * plan.type.bytes ? undefined : COPIES_INPUT;
}

function outputFor(where: string, type: ElementType, length: number, input: Elements, options: Given): Elements {
  return options.out === undefined
    ? newArray(where, type, length, input)
    : matching(where, 'out', options.out, type, length, options);
}

/** allGather and gather. */
export function gather(scope: Scope, collective: Collective, data: unknown, given: unknown): Handle<unknown> {
  const { rank, size } = scope.context;
  const { name: where, onlyRootReceives } = collective;
  const options = placed(scope, where, enter(scope, where, given, onlyRootReceives ? ROOTED : ALL_GATHER), data);
  const input = elementsOf(where, 'data', data);
  const type = typeOfArray(where, 'data', input, options.dtype);
  const root = onlyRootReceives ? rankOf(scope, where, 'root', options.root) : 0;
  const counts = ownCounts(scope, where, options, 'data', input.length);
  const plan = planBlocks(scope, collective, type, input.length, counts, undefined, root, options);
  if (onlyRootReceives && rank !== root) return start(scope, plan, input, undefined, undefined, options, undefined);
  const output = outputFor(where, type, counts === undefined ? size * input.length : total(counts), input, options);
  return start(scope, plan, input, output, options.out ?? output, options, aliasing(scope, plan, input, output));
}

export function scatter(scope: Scope, data: unknown, given: unknown): Handle<unknown> {
  const { rank, size } = scope.context;
  const where = 'scatter';
  const options = placed(scope, where, enter(scope, where, given, ROOTED), data);
  const output = elementsOf(where, 'out', options.out);
  const type = typeOfArray(where, 'out', output, options.dtype);
  const root = rankOf(scope, where, 'root', options.root);
  const counts = ownCounts(scope, where, options, 'out', output.length);
  const plan = planBlocks(scope, COLLECTIVES.scatter, type, output.length, counts, undefined, root, options);
  if (rank !== root) return start(scope, plan, undefined, output, options.out, options, undefined);
  const input = elementsOf(where, 'data', data);
  typeOfArray(where, 'data', input, options.dtype);
  if (counts === undefined) evenShare(scope, where, 'data', input.length, 'counts');
  matching(where, 'data', input, type, counts === undefined ? size * output.length : total(counts), options);
  return start(scope, plan, input, output, options.out, options, aliasing(scope, plan, output, input));
}

export function reduceScatter(scope: Scope, data: unknown, given: unknown): Handle<unknown> {
  const where = 'reduceScatter';
  const options = placed(scope, where, enter(scope, where, given, REDUCE_SCATTER), data);
  const input = elementsOf(where, 'data', data);
  const type = typeOfArray(where, 'data', input, options.dtype);
  const counts = options.counts === undefined ? undefined : countsOf(scope, where, 'counts', options.counts);
  if (counts !== undefined) checkTotal(where, 'counts', counts, input.length);
  const own = counts?.[scope.context.rank] ?? evenShare(scope, where, 'data', input.length, 'counts');
  const plan = planBlocks(
    scope,
    COLLECTIVES.reduceScatter,
    type,
    own,
    counts,
    opOf(scope, where, options.op),
    0,
    options,
  );
  const output = outputFor(where, type, own, input, options);
  return start(scope, plan, input, output, options.out ?? output, options, aliasing(scope, plan, output, input));
}

export function allToAll(scope: Scope, data: unknown, given: unknown): Handle<unknown> {
  const where = 'allToAll';
  const options = placed(scope, where, enter(scope, where, given, ALL_TO_ALL), data);
  const input = elementsOf(where, 'data', data);
  const type = typeOfArray(where, 'data', input, options.dtype);
  const plan =
    options.sendCounts === undefined && options.recvCounts === undefined
      ? scope.context.planner.plan(
          COLLECTIVES.allToAll,
          type,
          evenShare(scope, where, 'data', input.length, 'sendCounts'),
          undefined,
          0,
          options,
        )
      : planPairs(scope, type, input, options);
  const { recvCounts } = plan.request;
  const output = outputFor(where, type, recvCounts === undefined ? input.length : total(recvCounts), input, options);
  const special = overlap(input, output) ? COPIES_INPUT : undefined;
  return start(scope, plan, input, output, options.out ?? output, options, special);
}

/** A list that is left out means even shares of its buffer. */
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
  const [counts, recvCounts] = [list('sendCounts', 'data', input), list('recvCounts', 'out', options.out)];
  checkTotal(where, 'sendCounts', counts, input.length);
  return planner.planAfresh(where, COLLECTIVES.allToAll, type, 0, undefined, 0, options, { counts, recvCounts });
}
