/** Collectives whose receivers learn the lengths in a round of their own. */
import type { Collective } from '../backend/engine.js';
import { COLLECTIVES } from '../runtime/calls/collectives.js';
import type { Given } from '../checks.js';
import { typeOfArray } from '../data/arrays.js';
import { TYPES, type ElementType, type TypedArray } from '../data/dtypes.js';
import type { Handle } from '../runtime/handle.js';
import type { Scope } from '../runtime/operation.js';
import { elementsOf, arrayOf, total, checkTotal, countsOf, enter, optionNames } from './arguments.js';
import { checkRoom, startOf } from './room.js';
import { allToAll, gather } from './blocks.js';
import { passedOn, submitComposed } from './compose.js';
import type { Elements } from '../data/region.js';

const KNOWN = optionNames('out');

function roomOf(where: string, input: Elements, type: ElementType, { out, dtype }: Given): TypedArray | undefined {
  if (out === undefined) return undefined;
  arrayOf(where, 'data', input);
  return checkRoom(where, 'out', out, type, dtype);
}

/** Refuses, at the call, a forced algorithm that could not move blocks of whatever lengths the ranks turn out to have. */
export function checkAnyLengths({ context }: Scope, where: string, collective: Collective, options: Given): void {
  if (options.algorithm === undefined) return;
  const counts = new Array<number>(context.size).fill(0);
  const recvCounts = collective.name === 'allToAll' ? counts : undefined;
  context.planner.planAfresh(where, collective, TYPES.u8, 0, undefined, 0, options, { counts, recvCounts });
}

/** Gives every rank each rank's `length`. */
export function* gatherLengths(inner: Scope, length: number): Generator<unknown, number[], Float64Array> {
  const lengths = yield gather(inner, COLLECTIVES.allGather, Float64Array.of(length), undefined);
  return [...lengths];
}

export function allGatherV(scope: Scope, data: unknown, given: unknown): Handle<unknown> {
  const name = 'allGatherV';
  const options = enter(scope, name, given, KNOWN);
  const input = elementsOf(name, 'data', data);
  const type = typeOfArray(name, 'data', input, options.dtype);
  const innerOptions = passedOn(options);
  checkAnyLengths(scope, name, COLLECTIVES.allGather, options);
  const room = roomOf(name, input, type, options);
  const recipe = { name, signature: type.name, reads: [input], writes: room && [room] };
  return submitComposed(scope, recipe, options, function* (inner) {
    const counts = yield* gatherLengths(inner, input.length);
    const out = startOf(room, total(counts));
    return { data: yield gather(inner, COLLECTIVES.allGather, input, { ...innerOptions, counts, out }), counts };
  });
}

export function allToAllV(scope: Scope, data: unknown, givenCounts: unknown, given: unknown): Handle<unknown> {
  const name = 'allToAllV';
  const options = enter(scope, name, given, KNOWN);
  const input = elementsOf(name, 'data', data);
  const type = typeOfArray(name, 'data', input, options.dtype);
  const sendCounts = countsOf(scope, name, 'sendCounts', givenCounts);
  const innerOptions = passedOn(options);
  checkTotal(name, 'sendCounts', sendCounts, input.length);
  checkAnyLengths(scope, name, COLLECTIVES.allToAll, options);
  const room = roomOf(name, input, type, options);
  const recipe = { name, signature: type.name, reads: [input], writes: room && [room] };
  return submitComposed(scope, recipe, options, function* (inner) {
    const counts = [...((yield allToAll(inner, Float64Array.from(sendCounts), undefined)) as Float64Array)];
    const out = startOf(room, total(counts));
    return { data: yield allToAll(inner, input, { ...innerOptions, sendCounts, recvCounts: counts, out }), counts };
  });
}
