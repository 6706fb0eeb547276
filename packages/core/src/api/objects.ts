/** Collectives of objects. A value is serialised at the call, so later changes to it do not travel. */
import type { Collective } from '../backend/engine.js';
import { COLLECTIVES } from '../calls/collectives.js';
import { checkObjectSize, leastSizeOf } from '../data/object-size.js';
import { invalid, TuttiError } from '../errors.js';
import { deserialize } from '../objects/deserialize.js';
import { serialize as toBytes } from '../objects/serialize.js';
import type { Handle } from '../runtime/handle.js';
import type { Scope } from '../runtime/operation.js';
import { messageOf } from '../wording.js';
import { enter, optionNames, rankOf, total } from './arguments.js';
import { gather } from './blocks.js';
import { submitComposed } from './compose.js';
import { checkAnyLengths, gatherLengths } from './unknown-lengths.js';
import { broadcast } from './whole.js';

const PLAIN = optionNames();
const ROOTED = optionNames('root');

export function serialize(where: string, value: unknown): Uint8Array {
  let bytes: Uint8Array;
  try {
    checkObjectSize(`${where}: \`value\``, leastSizeOf(value));
    bytes = toBytes(value);
  } catch (cause) {
    throw cause instanceof TuttiError
      ? cause
      : invalid(`${where}: \`value\` cannot be cloned: ${messageOf(cause)}`, cause);
  }
  checkObjectSize(`${where}: \`value\``, bytes.length);
  return bytes;
}

export function broadcastObject(scope: Scope, value: unknown, given: unknown): Handle<unknown> {
  const name = 'broadcastObject';
  const options = enter(scope, name, given, ROOTED);
  const root = rankOf(scope, name, 'root', options.root);
  const { algorithm } = options;
  checkAnyLengths(scope, name, COLLECTIVES.broadcast, options);
  const own = scope.context.rank === root ? serialize(name, value) : undefined;
  return submitComposed(scope, { name, signature: `root ${root}` }, options, function* (inner) {
    const [length]: Float64Array = yield broadcast(inner, Float64Array.of(own?.length ?? 0), { root });
    checkObjectSize('the object', length);
    return deserialize(yield broadcast(inner, own ?? new Uint8Array(length), { root, algorithm }));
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
  return submitComposed(
    scope,
    { name, signature: root === undefined ? '' : `root ${root}` },
    options,
    function* (inner) {
      const counts = yield* gatherLengths(inner, own.length);
      checkObjectSize('the list of objects', total(counts));
      const all: Uint8Array | undefined = yield gather(inner, collective, own, { root, counts, algorithm });
      if (all === undefined) return undefined;
      let end = 0;
      return counts.map((count) => deserialize((all as Uint8Array).subarray(end, (end += count))));
    },
  );
}
