/** `reduce` on an array across ranks, and what it shares with `close`. */
import { accumulatorOf, foldAll, foldInOrder } from './reduce.js';
import type { ArrayState } from './state.js';
import { COLLECTIVES } from '../../runtime/calls/collectives.js';
import { checkOptions, NO_OPTIONS } from '../../checks.js';
import { viewAs } from '../../data/arrays.js';
import type { ElementType, NarrowDType, TypedArray } from '../../data/dtypes.js';
import { decode, encode } from '../../data/narrow-floats.js';
import { invalid, TuttiError } from '../../errors.js';
import { Custom } from '../../data/ops/custom-op.js';
import { identityOf } from '../../data/ops/identity.js';
import type { Reduction } from '../../data/ops/reduction.js';
import type { Handle } from '../../runtime/handle.js';
import type { Scope } from '../../runtime/operation.js';
import { Access } from '../../windows/access.js';
import { opOf } from '../../api/arguments.js';
import { gather } from '../../api/blocks.js';
import { submitComposed } from '../../api/compose.js';
import { barrier, reduceOnAll } from '../../api/whole.js';

export const COLLECTIVE_OPTIONS = new Set(['label', 'signal', 'timeoutMs']);

/** Waits for the batches that this rank has started, and for its copies of ranges. */
export function finishAccesses(state: ArrayState, scope: Scope): Handle<unknown>[] {
  const access = new Access(scope, 'flush', NO_OPTIONS, () => `array ${state.window.id}`);
  return [state.start(access), state.window.flush(scope, NO_OPTIONS)];
}

function checkReduction(where: string, { context, type, layout }: ArrayState, given: unknown): Reduction {
  const op = opOf(context, where, given);
  const misfit = op.misfit(type);
  if (misfit !== undefined) throw invalid(`${where}: ${misfit}`);
  if (op.width > 1)
    throw new TuttiError('ERR_UNSUPPORTED', `${where}: it gives one element, so \`op\` must have a \`width\` of 1.`);
  if (layout.length === 0 && op instanceof Custom && op.identity === undefined)
    throw invalid(`${where}: the array is empty, so \`op\` needs an \`identity\`.`);
  return op;
}

const valueOf = (type: ElementType, array: TypedArray): number | bigint =>
  (type.kind === 'narrow' ? decode(type.name as NarrowDType, array as Uint8Array) : array)[0];

/** An array that holds a value, rounded to its dtype. */
const holding = (type: ElementType, value: number | bigint): TypedArray =>
  type.kind === 'narrow' ? encode(type.name as NarrowDType, [value as number]) : new type.Array(1).fill(value as never);

export function reduceArray(state: ArrayState, givenOp: unknown, given: unknown): Handle<unknown> {
  const name = 'array.reduce';
  const { context, type, layout, window } = state;
  const options = checkOptions(name, given, COLLECTIVE_OPTIONS);
  const op = checkReduction(name, state, givenOp);
  const { kind } = op;
  const kernel = kind === 'avg' || kind === 'preMulSum' || kind === 'custom' ? 'sum' : kind;
  const wide = op instanceof Custom ? type : accumulatorOf(type);
  const fold = (of: ElementType, array: TypedArray): TypedArray => {
    if (array.length === 0) return new wide.Array(1);
    return viewAs(
      wide,
      op instanceof Custom ? foldInOrder(op, of, array) : foldAll(context.link.memory, kernel, of, array),
    );
  };
  const signature = `array ${window.id}, ${op instanceof Custom ? op.name : kind}`;
  return submitComposed(context, { name, signature, op }, options, function* (inner) {
    yield finishAccesses(state, inner);
    yield barrier(inner, undefined);
    const own = fold(type, window.local);
    if (kind === 'preMulSum')
      return valueOf(type, yield reduceOnAll(inner, COLLECTIVES.allReduce, holding(type, own[0]), { op }));
    const totals = (yield gather(inner, COLLECTIVES.allGather, own, undefined)) as TypedArray;
    // The ranks whose parts are empty are the last ones, in either layout.
    const holders = window.parts.filter(({ length }) => length > 0).length;
    if (holders === 0 && kind !== 'avg') return valueOf(wide, viewAs(wide, identityOf(name, op, wide, own)));
    const total = valueOf(wide, fold(wide, totals.subarray(0, holders)));
    return valueOf(type, holding(type, kind === 'avg' ? (total as number) / layout.length : total));
  });
}
