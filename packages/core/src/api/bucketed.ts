/**
 * `allReduceBucketed` reduces many buffers as one collective. Short buffers are packed together into buckets, because
 * each round has a fixed cost.
 */
import { platform } from '#platform';
import { COLLECTIVES } from '../runtime/calls/collectives.js';
import { SHORT_BYTES } from '../runtime/calls/plan.js';
import { checkInteger, NO_OPTIONS, type Given } from '../checks.js';
import { changedWhilePending, classFor } from '../data/arrays.js';
import type { TypedArray } from '../data/dtypes.js';
import { lengthOf } from '../data/getters.js';
import { isRegion, type Elements } from '../data/region.js';
import { Scratch } from '../data/scratch.js';
import { checkpoints } from '../device-calls/device-call.js';
import { JoinedRegion, regionOf } from '../device/regions.js';
import { invalid } from '../errors.js';
import { Custom } from '../data/ops/custom-op.js';
import type { Reduction } from '../data/ops/reduction.js';
import { Call } from '../runtime/call.js';
import type { Handle } from '../runtime/handle.js';
import type { Scope } from '../runtime/operation.js';
import { enter, opOf, optionNames } from './arguments.js';
import { layoutOf, NAME, packedViewsIn, type Bucket } from './buckets.js';
import { passedOn, submitComposed } from './compose.js';
import { withMemory } from './placement.js';
import { reduceOnAll } from './whole.js';

const KNOWN = optionNames('op', 'bucketBytes');
const DEFAULT_BUCKET_BYTES = 2 ** 20;
const LARGEST_BUCKET_BYTES = 2 ** 26;

/** Throws unless the arrays still have `bytes` in all, as they had when the call was made. */
function checkIntact(arrays: readonly Elements[], bytes: number): void {
  const bytesIn = (array: Elements): number => (isRegion(array) || lengthOf(array) > 0 ? array.byteLength : 0);
  if (arrays.reduce((sum, array) => sum + bytesIn(array), 0) === bytes) return;
  throw changedWhilePending();
}

/** Gives a bucket that needs no packing on the host as a single buffer. */
function wholeOf({ type, arrays, bytes }: Bucket): Elements {
  checkIntact(arrays, bytes);
  return arrays.length === 1 ? arrays[0] : new JoinedRegion(arrays.map((array) => regionOf(array, type)));
}

const needsPacking = ({ arrays, memory }: Bucket): boolean => arrays.length > 1 && memory === undefined;

const elementsIn = (block: Uint8Array, { type, arrays, bytes }: Bucket): TypedArray =>
  new (classFor(type, arrays[0]))(block.buffer, block.byteOffset, bytes / type.bytes);

/** Whether the progress thread of a shared heap could reach all these arrays. */
function areInHeap({ context }: Scope, arrays: readonly Elements[]): boolean {
  const rings = context.heap?.rings;
  return rings?.posted !== undefined && arrays.every((array) => rings.isLendable(array as TypedArray));
}

/**
 * Queues all the buckets at once, on a shared heap. The engine packs each bucket when its turn comes, on whichever
 * thread runs it. So they can all be packed in one block, which stays in the cache.
 */
function* reduceInHeap(
  scope: Scope,
  buckets: readonly Bucket[],
  op: Reduction,
  options: Given,
): Generator<unknown, void, unknown> {
  const { planner, memory } = scope.context;
  const scratch = new Scratch(NAME, memory);
  try {
    const block = scratch.take(buckets.filter(needsPacking).reduce((most, { bytes }) => Math.max(most, bytes), 0));
    const handles = buckets.map((bucket) => {
      const { type, bytes, views, arrays } = bucket;
      const plan = planner.plan(COLLECTIVES.allReduce, type, bytes / type.bytes, op, 0, options);
      const packing = needsPacking(bucket) ? { views, slots: packedViewsIn(block, bucket) } : undefined;
      const data = packing === undefined ? (arrays[0] as TypedArray) : elementsIn(block, bucket);
      const operands = { plan, input: data, output: data, packing };
      // This skips `admit`, which would refuse a block that another call uses too. The composed call has already
      // claimed the arrays.
      return scope.queue.add(new Call(scope, operands, undefined, NO_OPTIONS, undefined));
    });
    scope.queue.isSealed = true;
    yield handles;
  } finally {
    scratch.release();
  }
}

/**
 * A group of buckets that are in flight together. A progress thread is given as many buckets as its staging memory
 * holds, and reduces them without the rank's help.
 */
class BucketGroup {
  private handles: Handle<unknown>[] = [];
  private packed: { bucket: Bucket; packedViews: readonly Uint8Array[]; scratch: Scratch }[] = [];

  constructor(
    private readonly scope: Scope,
    private readonly options: Given,
  ) {}

  hasRoom(bucket: Bucket): boolean {
    return this.scope.context.thread?.staging.hasRoom(needsPacking(bucket) ? bucket.bytes : 0) ?? false;
  }

  start(bucket: Bucket): void {
    const data = needsPacking(bucket) ? this.pack(bucket) : wholeOf(bucket);
    this.handles.push(reduceOnAll(this.scope, COLLECTIVES.allReduce, data, this.options));
  }

  private pack(bucket: Bucket): Elements {
    const { arrays, views, bytes } = bucket;
    const { thread, memory } = this.scope.context;
    checkIntact(arrays, bytes);
    const scratch = new Scratch(NAME, thread?.staging ?? memory);
    const block = scratch.take(bytes);
    const packedViews = packedViewsIn(block, bucket);
    this.packed.push({ bucket, packedViews, scratch });
    views.forEach((view, i) => platform.copy(packedViews[i], view));
    return elementsIn(block, bucket);
  }

  /** Waits for its buckets, and unpacks them. */
  *finish(): Generator<unknown, void, unknown> {
    if (this.handles.length === 0) return;
    yield this.handles;
    for (const { bucket, packedViews } of this.packed) {
      checkIntact(bucket.arrays, bucket.bytes);
      bucket.views.forEach((view, i) => platform.copy(view, packedViews[i]));
    }
    this.release();
  }

  release(): void {
    for (const { scratch } of this.packed) scratch.release();
    this.handles = [];
    this.packed = [];
  }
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
  const ragged = arrays.findIndex((array) => array.length % op.width !== 0);
  if (ragged >= 0)
    throw invalid(
      `${NAME}: \`op\` takes records of ${op.width} elements, but \`list[${ragged}]\` has ${arrays[ragged].length}.`,
    );
  // Planning each bucket now makes a bad argument throw at the call. In an inner round it would fail the communicator.
  for (const { type, memory, bytes } of buckets)
    planner.planAfresh(NAME, COLLECTIVES.allReduce, type, bytes / type.bytes, op, 0, withMemory(options, memory), {});

  const innerOptions = { ...passedOn(options), op };
  const signature = `${op instanceof Custom ? op.name : op.kind}, bucketBytes ${limit}, ${arrays.length} buffers: ${shapes}`;
  const isOnHost =
    buckets.every(({ memory }) => memory === undefined) && op.kind !== 'custom' && op.kind !== 'preMulSum';
  const short = isOnHost && buckets.reduce((sum, { bytes }) => sum + bytes, 0) <= SHORT_BYTES;
  const checkpoint = buckets.some(({ memory }) => memory === 'own') ? link.deviceLink!.checkpoint?.() : undefined;
  const isInHeap = isOnHost && options.algorithm === undefined && areInHeap(scope, arrays);
  const startsEarly = scope.context.heap === undefined ? isOnHost : isInHeap;
  const recipe = { name: NAME, signature, writes: arrays, op, short, startsEarly };
  return submitComposed(scope, recipe, options, function* (inner) {
    if (isInHeap) {
      yield* reduceInHeap(inner, buckets, op, innerOptions);
      return list;
    }
    if (checkpoint !== undefined) checkpoints.set(inner, checkpoint);
    // Buckets on the link's own device are all queued before any is waited for, so that it runs them back to back.
    const queued: Handle<unknown>[] = [];
    const group = new BucketGroup(inner, innerOptions);
    try {
      for (const bucket of buckets) {
        if (bucket.memory === 'own') {
          queued.push(reduceOnAll(inner, COLLECTIVES.allReduce, wholeOf(bucket), innerOptions));
          continue;
        }
        if (!(isOnHost && group.hasRoom(bucket))) yield* group.finish();
        group.start(bucket);
      }
      inner.queue.isSealed = true;
      yield* group.finish();
    } finally {
      group.release();
    }
    if (queued.length > 0) yield queued;
    return list;
  });
}
