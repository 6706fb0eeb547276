/** `split` and `dup`: one allgather tells each rank its group, and where the others will be in it. */
import { COLLECTIVES } from '../runtime/calls/collectives.js';
import { checkInteger, type Given } from '../checks.js';
import { deriveContext, type FullContext } from '../membership/create.js';
import type { Handle } from '../runtime/handle.js';
import { enter, optionNames, refuseAlgorithm } from './arguments.js';
import { gather } from './blocks.js';
import { submitComposed, type Recipe } from './compose.js';

const SPLIT = optionNames('color', 'key');
const DUP = optionNames();
const FIELDS = 4;
const { MAX_SAFE_INTEGER } = Number;

type Wrap = (context: FullContext) => unknown;

export function split(context: FullContext, given: unknown, wrap: Wrap): Handle<unknown> {
  const options = enter(context, 'split', given, SPLIT);
  const { color, key = 0 } = options;
  const group = color === null ? NaN : checkInteger('split', 'color', color, -MAX_SAFE_INTEGER, MAX_SAFE_INTEGER);
  return regroup(
    context,
    { name: 'split', signature: '' },
    group,
    checkInteger('split', 'key', key, -MAX_SAFE_INTEGER, MAX_SAFE_INTEGER),
    options,
    wrap,
  );
}

export function dup(context: FullContext, given: unknown, wrap: Wrap): Handle<unknown> {
  return regroup(context, { name: 'dup', signature: '' }, 0, 0, enter(context, 'dup', given, DUP), wrap);
}

/** A rank with no color has NaN, which equals no other rank's, and so joins no group. */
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
    let place = Number.isNaN(color) ? undefined : session.reserve();
    try {
      const own = Float64Array.of(color, key, place?.context ?? 0, place?.seat ?? 0);
      const all: Float64Array = yield gather(inner, COLLECTIVES.allGather, own, undefined);
      if (place === undefined) return null;
      const ranks = Array.from({ length: size }, (_, rank) => rank)
        .filter((rank) => all[FIELDS * rank] === color)
        .sort((a, b) => all[FIELDS * a + 1] - all[FIELDS * b + 1]);
      const places = ranks.map((rank) => ({ context: all[FIELDS * rank + 2], seat: all[FIELDS * rank + 3] }));
      place = undefined;
      const derived = deriveContext(context, ranks, places);
      derived.isPart ||= ranks.length < size;
      return wrap(derived);
    } finally {
      if (place !== undefined) session.abandon(place);
    }
  });
}
