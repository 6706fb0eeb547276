/**
 * `split` and `dup`. One allgather tells each rank who is in its group, and which context number and seat each of them
 * has reserved for the new communicator.
 */
import { COLLECTIVES } from '../runtime/calls/collectives.js';
import { checkInteger, type Given } from '../checks.js';
import { deriveContext, type FullContext } from '../membership/create.js';
import type { Handle } from '../runtime/handle.js';
import { enter, optionNames, refuseAlgorithm } from './arguments.js';
import { gather } from './blocks.js';
import { submitComposed, type Recipe } from './compose.js';

const SPLIT = optionNames('color', 'key');
const DUP = optionNames();
/** Each rank contributes its color, its key, and the context number and seat that it has reserved. */
const FIELDS = 4;
const { MAX_SAFE_INTEGER } = Number;

type Wrap = (context: FullContext) => unknown;

export function split(context: FullContext, given: unknown, wrap: Wrap): Handle<unknown> {
  const options = enter(context, 'split', given, SPLIT);
  const { color, key = 0 } = options;
  const group = color === null ? NaN : checkInteger('split', 'color', color, -MAX_SAFE_INTEGER, MAX_SAFE_INTEGER);
  const order = checkInteger('split', 'key', key, -MAX_SAFE_INTEGER, MAX_SAFE_INTEGER);
  return regroup(context, { name: 'split', signature: '' }, group, order, options, wrap);
}

export function dup(context: FullContext, given: unknown, wrap: Wrap): Handle<unknown> {
  return regroup(context, { name: 'dup', signature: '' }, 0, 0, enter(context, 'dup', given, DUP), wrap);
}

/**
 * Makes a communicator of the ranks that have this rank's `color`. A rank with no color passes NaN, which equals no
 * other rank's, and so joins no group.
 */
export function regroup(
  context: FullContext,
  recipe: Recipe,
  color: number,
  key: number,
  options: Given,
  wrap: Wrap,
): Handle<unknown> {
  refuseAlgorithm(recipe.name, options);
  const { session, size } = context;
  return submitComposed(context, recipe, options, function* (inner) {
    context.splits++;
    let reserved = Number.isNaN(color) ? undefined : session.reserve();
    try {
      const own = Float64Array.of(color, key, reserved?.context ?? 0, reserved?.seat ?? 0);
      const all: Float64Array = yield gather(inner, COLLECTIVES.allGather, own, undefined);
      if (reserved === undefined) return null;
      const ranks = Array.from({ length: size }, (_, rank) => rank)
        .filter((rank) => all[FIELDS * rank] === color)
        .sort((a, b) => all[FIELDS * a + 1] - all[FIELDS * b + 1]);
      const reservations = ranks.map((rank) => ({ context: all[FIELDS * rank + 2], seat: all[FIELDS * rank + 3] }));
      reserved = undefined;
      const derived = deriveContext(context, ranks, reservations);
      derived.isPart ||= ranks.length < size;
      return wrap(derived);
    } finally {
      if (reserved !== undefined) session.abandon(reserved);
    }
  });
}
