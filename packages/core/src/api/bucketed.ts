/** Many buffers reduced as one collective. Short ones are packed together, since each round has a fixed cost. */
import { platform } from '#platform';
import { COLLECTIVES } from '../calls/collectives.js';
import { SHORT_BYTES } from '../calls/plan.js';
import { checkInteger } from '../checks.js';
import { changedWhilePending, classFor } from '../data/arrays.js';
import { lengthOf } from '../data/getters.js';
import { isRegion, Region, type Elements } from '../data/region.js';
import { Scratch } from '../data/scratch.js';
import { checkpoints } from '../device-calls/device-call.js';
import { JoinedRegion } from '../device/regions.js';
import { invalid } from '../errors.js';
import { Custom } from '../ops/custom-op.js';
import type { Handle } from '../runtime/handle.js';
import type { Scope } from '../runtime/operation.js';
import { enter, opOf, optionNames } from './arguments.js';
import { layoutOf, NAME, placesIn } from './buckets.js';
import { passedOn, submitComposed } from './compose.js';
import { withMemory } from './placement.js';
import { reduceOnAll } from './whole.js';

const KNOWN = optionNames('op', 'bucketBytes');
const DEFAULT_BUCKET_BYTES = 2 ** 20;
const LARGEST_BUCKET_BYTES = 2 ** 26;

function checkIntact(arrays: readonly Elements[], bytes: number): void {
  const bytesIn = (array: Elements): number => (isRegion(array) || lengthOf(array) > 0 ? array.byteLength : 0);
  if (arrays.reduce((sum, array) => sum + bytesIn(array), 0) === bytes) return;
  throw changedWhilePending();
}

export function allReduceBucketed(scope: Scope, list: unknown, given: unknown): Handle<unknown> {
  const { planner, link } = scope.context;
  const options = enter(scope, NAME, given, KNOWN);
  const { bucketBytes = DEFAULT_BUCKET_BYTES } = options;
  const limit = Math.min(
    checkInteger(NAME, 'bucketBytes', bucketBytes, 1, Number.MAX_SAFE_INTEGER),
    LARGEST_BUCKET_BYTES,
  );
  const op = opOf(scope, NAME, options.op);
  const { arrays, buckets, shapes } = layoutOf(scope, list, options.dtype, limit);
  const broken = arrays.findIndex((array) => array.length % op.width !== 0);
  if (broken >= 0)
    throw invalid(
      `${NAME}: \`op\` takes records of ${op.width} elements, but \`list[${broken}]\` has ${arrays[broken].length}.`,
    );
  // What an inner round would refuse is refused now, while the communicator is still unharmed.
  for (const { type, memory, bytes } of buckets)
    planner.planAfresh(NAME, COLLECTIVES.allReduce, type, bytes / type.bytes, op, 0, withMemory(options, memory), {});

  const rest = { ...passedOn(options), op };
  const signature = `${op instanceof Custom ? op.name : op.kind}, bucketBytes ${limit}, ${arrays.length} buffers: ${shapes}`;
  const isOnHost =
    buckets.every(({ memory }) => memory === undefined) && op.kind !== 'custom' && op.kind !== 'preMulSum';
  const short = isOnHost && buckets.reduce((sum, { bytes }) => sum + bytes, 0) <= SHORT_BYTES;
  const after = buckets.some(({ memory }) => memory === 'own') ? link.deviceLink!.checkpoint?.() : undefined;
  return submitComposed(scope, { name: NAME, signature, writes: arrays, op, short }, options, function* (inner) {
    if (after !== undefined) checkpoints.set(inner, after);
    // Buckets on the link's own device are all queued before any is waited for, so that it runs them back to back.
    const queued: Handle<unknown>[] = [];
    const scratch = new Scratch(NAME, link.memory);
    for (const bucket of buckets) {
      const { type, arrays: members, views, bytes } = bucket;
      checkIntact(members, bytes);
      if (members.length === 1 || members[0] instanceof Region) {
        const whole = members.length === 1 ? members[0] : new JoinedRegion(members as Region[]);
        const handle = reduceOnAll(inner, COLLECTIVES.allReduce, whole, rest);
        if (bucket.memory === 'own') queued.push(handle);
        else yield handle;
        continue;
      }
      const block = scratch.take(bytes);
      try {
        const places = placesIn(block, bucket);
        views.forEach((view, i) => platform.copy(places[i], view));
        const packed = new (classFor(type, members[0]))(block.buffer, block.byteOffset, bytes / type.bytes);
        yield reduceOnAll(inner, COLLECTIVES.allReduce, packed, rest);
        checkIntact(members, bytes);
        views.forEach((view, i) => platform.copy(view, places[i]));
      } finally {
        scratch.release();
      }
    }
    if (queued.length > 0) yield queued;
    return list;
  });
}
