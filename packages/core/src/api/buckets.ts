/** Cuts a list of buffers into buckets. A training loop passes the same list at every step, so the layout is cached. */
import { differsFromHost, type MemoryKind } from '../runtime/calls/device-selection.js';
import { bytesOf, typeOfArray } from '../data/arrays.js';
import type { ElementType, TypedArray } from '../data/dtypes.js';
import { isFreed } from '../data/freed.js';
import { lengthOf } from '../data/getters.js';
import { Region, type Elements } from '../data/region.js';
import { invalid } from '../errors.js';
import type { Scope } from '../runtime/operation.js';
import { buffersOf } from './compose.js';
import { kindOf } from './placement.js';

export const NAME = 'allReduceBucketed';

export interface Bucket {
  readonly type: ElementType;
  /** Arrays share a bucket with the buffers of a passive device, as a peer may have arrays for them all. */
  memory: MemoryKind | undefined;
  readonly arrays: Elements[];
  /** A view of the bytes of each array that is packed on the host. */
  readonly views: Uint8Array[];
  bytes: number;
  /** Where each array lay in the block that the bucket was last packed in. */
  packedViews?: readonly Uint8Array[];
}

/**
 * Gives a view into `block` for each array of a bucket. A repeated call usually gets the same block, and then reuses
 * the views.
 */
export function packedViewsIn({ buffer, byteOffset }: Uint8Array, bucket: Bucket): readonly Uint8Array[] {
  const { packedViews, views } = bucket;
  if (packedViews?.[0].buffer === buffer && packedViews[0].byteOffset === byteOffset) return packedViews;
  let offset = byteOffset;
  bucket.packedViews = views.map(({ length }) => {
    const view = new Uint8Array(buffer, offset, length);
    offset += length;
    return view;
  });
  return bucket.packedViews;
}

/**
 * Assigns the arrays to buckets. The result depends only on dtypes, lengths and kinds of memory, so every rank makes
 * the same buckets.
 */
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
    const key = types[i].name + (differsFromHost(kinds[i]) ? kinds[i] : '');
    let bucket = alone ? undefined : filling.get(key);
    if (bucket === undefined || bucket.bytes + array.byteLength > limit) {
      bucket = { type: types[i], memory: kinds[i], arrays: [], views: [], bytes: 0 };
      buckets.push(bucket);
      if (!alone) filling.set(key, bucket);
    }
    bucket.memory ??= kinds[i];
    bucket.arrays.push(array);
    if (!(alone || array instanceof Region)) bucket.views.push(bytesOf(array));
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

export interface Layout {
  readonly arrays: readonly Elements[];
  readonly lengths: readonly number[];
  readonly dtype: unknown;
  readonly limit: number;
  readonly buckets: readonly Bucket[];
  /** Every buffer's dtype and length, for the ranks to compare. */
  readonly shapes: string;
}

/**
 * The last layout of each list. The key is the list's first array, as the list itself may be built anew for each call.
 */
const cachedLayouts = new WeakMap<object, Layout>();

/**
 * Whether an array still fits a kept layout: it has its length and is not freed. An empty one never does, as it may
 * have been detached.
 */
const isUnchanged = (array: TypedArray, length: number): boolean =>
  length > 0 && lengthOf(array) === length && !isFreed(array);

function fits({ arrays, lengths }: Layout, list: readonly unknown[]): boolean {
  return (
    list.length === arrays.length &&
    arrays.every((array, i) => list[i] === array && isUnchanged(array as TypedArray, lengths[i]))
  );
}

export function layoutOf(scope: Scope, list: unknown, dtype: unknown, limit: number): Layout {
  const last = Array.isArray(list) ? cachedLayouts.get(list[0] as object) : undefined;
  if (last?.limit === limit && last.dtype === dtype && fits(last, list as unknown[])) return last;
  const arrays = buffersOf(NAME, 'list', list, dtype);
  const types = arrays.map((array) => typeOfArray(NAME, 'list', array, dtype));
  checkDisjoint(arrays);
  const kinds = arrays.map((array, i) => kindOf(scope, NAME, `list[${i}]`, array));
  const shapes = arrays
    .map((array, i) => `${types[i].name} x ${array.length}${differsFromHost(kinds[i]) ? ' on a device' : ''}`)
    .join(', ');
  const layout = {
    arrays,
    lengths: arrays.map(({ length }) => length),
    dtype,
    limit,
    buckets: pack(arrays, types, kinds, limit),
    shapes,
  };
  if (arrays.length > 0 && arrays.every((array) => ArrayBuffer.isView(array))) cachedLayouts.set(arrays[0], layout);
  return layout;
}
