/** Tells the language's built-in classes from ordinary objects, and both from the runtime's own, such as a Blob. */

const CLASSES = { Map, Set, Date, RegExp, ArrayBuffer, DOMException, Error, Boolean, Number, String, BigInt };
const TypedArray = Object.getPrototypeOf(Uint8Array) as new () => object;

export type BuiltIn = keyof typeof CLASSES;

/** The prototypes whose objects the runtime has been seen to clone as plain ones. */
const ordinaryPrototypes = new WeakSet<object>();

/** The name of an object's built-in class, as `toString` gives it. */
export const tagOf = (value: object): string => Object.prototype.toString.call(value).slice('[object '.length, -1);

/** The primitive inside a boxed number, string, boolean or bigint. */
export const unbox = (name: BuiltIn, value: object): unknown =>
  (CLASSES[name].prototype.valueOf as (this: object) => unknown).call(value);

/**
 * An object's built-in class, 'ordinary' if its own fields are all that a clone keeps, or 'platform' if only the runtime
 * can clone it. It throws if not even that can.
 */
export function classOf(value: object): BuiltIn | 'ordinary' | 'platform' {
  const prototype = Object.getPrototypeOf(value) as object | null;
  if (prototype === null || (prototype === Object.prototype && !(Symbol.toStringTag in value))) return 'ordinary';
  if (ordinaryPrototypes.has(prototype)) return 'ordinary';
  for (const name in CLASSES) if (value instanceof CLASSES[name as BuiltIn]) return name as BuiltIn;
  // An object of another realm, as under Jest, is known by the name of its class.
  const tag = tagOf(value);
  if (Object.hasOwn(CLASSES, tag)) return tag as BuiltIn;
  if (tag === 'SharedArrayBuffer') return 'platform';
  if (tag === 'Object' && Object.getPrototypeOf(prototype) === null) return 'ordinary';
  if (value instanceof TypedArray) throw new Error('a Proxy of a typed array cannot travel between ranks.');
  // Only the runtime can tell the remaining objects apart, by cloning them. Its own objects either have no fields or
  // are of a global class. Other objects skip the trial clone, which would copy everything that their fields lead to.
  const isGlobal = tag !== 'Object' && tag in globalThis;
  const hasFields = Object.keys(value).length > 0;
  if (!isGlobal && hasFields) return 'ordinary';
  const clone = Object.getPrototypeOf(structuredClone(value)) as object;
  if (Object.getPrototypeOf(clone) !== null) return 'platform';
  // Node 20 clones a URL or a Headers as an empty object, where other runtimes refuse it.
  if (isGlobal && !hasFields) throw new Error(`${tag} cannot travel between ranks.`);
  if (!isGlobal && Object.getPrototypeOf(prototype) !== null) ordinaryPrototypes.add(prototype);
  return 'ordinary';
}
