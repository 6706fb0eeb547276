/** Collectives of objects. A value is serialised at the call, so later changes to it do not travel. */
import type { Collective } from '../backend/engine.js';
import { COLLECTIVES } from '../runtime/calls/collectives.js';
import type { Given } from '../checks.js';
import { copyArray, splitByCounts } from '../data/bytes.js';
import { checkObjectSize } from '../data/object-size.js';
import { invalid } from '../errors.js';
import { deserialize } from '../data/objects/deserialize.js';
import { checked, serialize as toBytes } from '../data/objects/serialize.js';
import type { Handle } from '../runtime/handle.js';
import type { Scope } from '../runtime/operation.js';
import { show } from '../wording.js';
import { enter, optionNames, rankOf, total } from './arguments.js';
import { allToAll, gather, scatter } from './blocks.js';
import { submitComposed } from './compose.js';
import { checkAnyLengths, gatherLengths } from './unknown-lengths.js';
import { broadcast } from './whole.js';

// eslint-disable-next-line @typescript-eslint/no-explicit-any -- a generator has one type for all that it is resumed with
type Rounds<T> = Generator<unknown, T, any>;

const PLAIN = optionNames();
const ROOTED = optionNames('root');
const LIST = 'the list of objects';

export function serialize(where: string, value: unknown, what = '`value`'): Uint8Array {
  const bytes = checked(`${where}: ${what}`, value, () => toBytes(value));
  checkObjectSize(`${where}: ${what}`, bytes.length);
  return bytes;
}

/** Serialises a value for each rank. Returns their bytes, one after another, and the length of each. */
function serializeEach({ context }: Scope, where: string, list: unknown): { bytes: Uint8Array; counts: number[] } {
  if (!Array.isArray(list) || list.length !== context.size)
    throw invalid(`${where}: \`list\` must have a value for each of the ${context.size} ranks, but is ${show(list)}.`);
  let length = 0;
  const parts = Array.from(list, (value, rank) => {
    const part = serialize(where, value, `\`list[${rank}]\``);
    length += part.length;
    checkObjectSize(`${where}: \`list\``, length);
    return part;
  });
  const bytes = new Uint8Array(length);
  const counts = parts.map((part) => part.length);
  splitByCounts(bytes, counts).forEach((target, rank) => copyArray(target, parts[rank]));
  return { bytes, counts };
}

function* broadcastBytes(inner: Scope, own: Uint8Array | undefined, options: Given): Rounds<Uint8Array> {
  const length = (yield broadcast(inner, own?.length ?? 0, { root: options.root })) as number;
  checkObjectSize('the object', length);
  return (yield broadcast(inner, own ?? new Uint8Array(length), options)) as Uint8Array;
}

function* gatherBytes(
  inner: Scope,
  collective: Collective,
  own: Uint8Array,
  options: Given,
): Rounds<Uint8Array[] | undefined> {
  const counts = yield* gatherLengths(inner, own.length);
  checkObjectSize(LIST, total(counts));
  const all = (yield gather(inner, collective, own, { ...options, counts })) as Uint8Array | undefined;
  return all && splitByCounts(all, counts);
}

export function broadcastObject(scope: Scope, value: unknown, given: unknown): Handle<unknown> {
  const name = 'broadcastObject';
  const options = enter(scope, name, given, ROOTED);
  const root = rankOf(scope, name, 'root', options.root);
  const { algorithm } = options;
  checkAnyLengths(scope, name, COLLECTIVES.broadcast, options);
  const own = scope.context.rank === root ? serialize(name, value) : undefined;
  return submitComposed(scope, { name, signature: `root ${root}` }, options, function* (inner) {
    return deserialize(yield* broadcastBytes(inner, own, { root, algorithm }));
  });
}

/** allGatherObject and gatherObject. */
export function gatherObject(scope: Scope, collective: Collective, value: unknown, given: unknown): Handle<unknown> {
  const name = `${collective.name}Object`;
  const options = enter(scope, name, given, collective.onlyRootReceives ? ROOTED : PLAIN);
  const root = collective.onlyRootReceives ? rankOf(scope, name, 'root', options.root) : undefined;
  const { algorithm } = options;
  checkAnyLengths(scope, name, collective, options);
  const own = serialize(name, value);
  const signature = root === undefined ? '' : `root ${root}`;
  return submitComposed(scope, { name, signature }, options, function* (inner) {
    return (yield* gatherBytes(inner, collective, own, { root, algorithm }))?.map(deserialize);
  });
}

export function scatterObject(scope: Scope, list: unknown, given: unknown): Handle<unknown> {
  const name = 'scatterObject';
  const { rank, size } = scope.context;
  const options = enter(scope, name, given, ROOTED);
  const root = rankOf(scope, name, 'root', options.root);
  const { algorithm } = options;
  checkAnyLengths(scope, name, COLLECTIVES.scatter, options);
  const own = rank === root ? serializeEach(scope, name, list) : undefined;
  return submitComposed(scope, { name, signature: `root ${root}` }, options, function* (inner) {
    const lengths = own === undefined ? new Float64Array(size) : Float64Array.from(own.counts);
    const counts: Float64Array = yield broadcast(inner, lengths, { root });
    checkObjectSize('the object', counts[rank]);
    return deserialize(
      yield scatter(inner, own?.bytes, { root, out: new Uint8Array(counts[rank]), counts, algorithm }),
    );
  });
}

export function allToAllObject(scope: Scope, list: unknown, given: unknown): Handle<unknown> {
  const name = 'allToAllObject';
  const options = enter(scope, name, given, PLAIN);
  const { algorithm } = options;
  checkAnyLengths(scope, name, COLLECTIVES.allToAll, options);
  const { bytes, counts: sendCounts } = serializeEach(scope, name, list);
  return submitComposed(scope, { name, signature: '' }, options, function* (inner) {
    const lengths: Float64Array = yield allToAll(inner, Float64Array.from(sendCounts), undefined);
    const recvCounts = [...lengths];
    checkObjectSize(LIST, total(recvCounts));
    return splitByCounts(yield allToAll(inner, bytes, { sendCounts, recvCounts, algorithm }), recvCounts).map(
      deserialize,
    );
  });
}

/** Only rank 0 calls `merge`, so all ranks get the same result even if `merge` reads a clock or its own rank. */
export function allReduceObject(scope: Scope, value: unknown, merge: unknown, given: unknown): Handle<unknown> {
  const name = 'allReduceObject';
  const options = enter(scope, name, given, PLAIN);
  if (typeof merge !== 'function')
    throw invalid(`${name}: \`merge\` must be a function of two values, but is ${show(merge)}.`);
  if (merge.constructor.name.startsWith('Async'))
    throw invalid(`${name}: \`merge\` must return its result, and cannot be async.`);
  checkAnyLengths(scope, name, COLLECTIVES.gather, options);
  checkAnyLengths(scope, name, COLLECTIVES.broadcast, options);
  const innerOptions = { root: 0, algorithm: options.algorithm };
  const own = serialize(name, value);
  const fold = ([first, ...others]: Uint8Array[]): unknown =>
    others.reduce(
      (left, right) => (merge as (a: unknown, b: unknown) => unknown)(left, deserialize(right)),
      deserialize(first),
    );
  return submitComposed(scope, { name, signature: '' }, options, function* (inner) {
    const all = yield* gatherBytes(inner, COLLECTIVES.gather, own, innerOptions);
    const merged = all && serialize(name, fold(all), 'the result of `merge`');
    return deserialize(yield* broadcastBytes(inner, merged, innerOptions));
  });
}
