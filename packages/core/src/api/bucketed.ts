/** Many buffers reduced as one collective. Short ones are packed together, since each round has a fixed cost. */
import { platform } from '#platform';
import { COLLECTIVES } from '../calls/collectives.js';
import type { MemoryKind } from '../calls/device-selection.js';
import { checkInteger } from '../checks.js';
import { bytesOf, classFor, typeOfArray } from '../data/arrays.js';
import type { ElementType, TypedArray } from '../data/dtypes.js';
import { Region, type Elements } from '../data/region.js';
import { JoinedRegion } from '../device/regions.js';
import { invalid } from '../errors.js';
import { Custom } from '../ops/custom-op.js';
import type { Handle } from '../runtime/handle.js';
import type { Scope } from '../runtime/operation.js';
import { enter, opOf, optionNames } from './arguments.js';
import { buffersOf, passedOn, submitComposed } from './compose.js';
import { kindOf, withMemory } from './placement.js';
import { reduceOnAll } from './whole.js';

const NAME = 'allReduceBucketed';
const KNOWN = optionNames('op', 'bucketBytes');
const DEFAULT_BUCKET_BYTES = 2 ** 20;
const LARGEST_BUCKET_BYTES = 2 ** 26;

interface Bucket {
  readonly type: ElementType;
  readonly memory: MemoryKind | undefined;
  readonly arrays: Elements[];
  bytes: number;
}

/** Depends only on dtypes, lengths and kinds of memory, so every rank makes the same buckets. */
function pack(
  arrays: readonly Elements[],
  types: readonly ElementType[],
  kinds: readonly Bucket['memory'][],
  limit: number,
): Bucket[] {
  const buckets: Bucket[] = [];
  const filling = new Map<string, Bucket>();
  arrays.forEach((array, i) => {
    const alone = array.byteLength > limit / 2;
    const key = types[i].name + (kinds[i] ?? '');
    let bucket = alone ? undefined : filling.get(key);
    if (bucket === undefined || bucket.bytes + array.byteLength > limit) {
      buckets.push((bucket = { type: types[i], memory: kinds[i], arrays: [], bytes: 0 }));
      if (!alone) filling.set(key, bucket);
    }
    bucket.arrays.push(array);
    bucket.bytes += array.byteLength;
  });
  return buckets;
}

function checkDisjoint(arrays: readonly Elements[]): void {
  const lastIn = new Map<object, number>();
  const order = [...arrays.keys()]
    .filter((i) => arrays[i].length > 0)
    .sort((a, b) => arrays[a].byteOffset - arrays[b].byteOffset);
  for (const i of order) {
    const before = lastIn.get(arrays[i].buffer);
    if (before !== undefined && arrays[before].byteOffset + arrays[before].byteLength > arrays[i].byteOffset) {
      throw invalid(`${NAME}: \`list[${before}]\` and \`list[${i}]\` overlap, and each is reduced in place.`);
    }
    lastIn.set(arrays[i].buffer, i);
  }
}

function checkIntact(arrays: readonly Elements[], bytes: number): void {
  if (arrays.reduce((sum, array) => sum + array.byteLength, 0) === bytes) return;
  throw invalid('one of its buffers was transferred or resized while it was pending.');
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
  const arrays = buffersOf(NAME, 'list', list, options.dtype);
  const types = arrays.map((array) => typeOfArray(NAME, 'list', array, options.dtype));
  const broken = arrays.findIndex((array) => array.length % op.width !== 0);
  if (broken >= 0)
    throw invalid(
      `${NAME}: \`op\` takes records of ${op.width} elements, but \`list[${broken}]\` has ${arrays[broken].length}.`,
    );
  checkDisjoint(arrays);
  const kinds = arrays.map((array, i) => kindOf(scope, NAME, `list[${i}]`, array));
  const buckets = pack(arrays, types, kinds, limit);
  // What an inner round would refuse is refused now, while the communicator is still unharmed.
  for (const { type, memory, bytes } of buckets)
    planner.planAfresh(NAME, COLLECTIVES.allReduce, type, bytes / type.bytes, op, 0, withMemory(options, memory), {});

  const rest = { ...passedOn(options), op };
  const shapes = arrays
    .map((array, i) => `${types[i].name} x ${array.length}${kinds[i] ? ' on a device' : ''}`)
    .join(', ');
  const signature = `${op instanceof Custom ? op.name : op.kind}, bucketBytes ${limit}, ${arrays.length} buffers: ${shapes}`;
  return submitComposed(scope, { name: NAME, signature, writes: arrays, op }, options, function* (inner) {
    for (const { type, arrays: members, bytes } of buckets) {
      checkIntact(members, bytes);
      if (members.length === 1 || members[0] instanceof Region) {
        const whole = members.length === 1 ? members[0] : new JoinedRegion(members as Region[]);
        yield reduceOnAll(inner, COLLECTIVES.allReduce, whole, rest);
        continue;
      }
      const block = link.memory.borrow(bytes);
      try {
        let end = 0;
        const places = members.map((array) => block.subarray(end, (end += array.byteLength)));
        members.forEach((array, i) => platform.copy(places[i], bytesOf(array as TypedArray)));
        const packed = new (classFor(type, members[0]))(block.buffer, block.byteOffset, bytes / type.bytes);
        yield reduceOnAll(inner, COLLECTIVES.allReduce, packed, rest);
        checkIntact(members, bytes);
        members.forEach((array, i) => platform.copy(bytesOf(array as TypedArray), places[i]));
      } finally {
        link.memory.giveBack(block);
      }
    }
    return list;
  });
}
