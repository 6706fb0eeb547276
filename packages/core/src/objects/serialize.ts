import { checkObjectSize } from '../data/object-size.js';
import { nameOfView } from '../data/view-classes.js';
import { messageOf } from '../wording.js';
import { ByteWriter } from './byte-writer.js';
import { NUMBERED_KEYS, Tag } from './format.js';

const CLASSES = { Map, Set, Date, RegExp, ArrayBuffer, DOMException, Error, Boolean, Number, String, BigInt };
const TypedArray = Object.getPrototypeOf(Uint8Array) as new () => object;
/** The most entries that V8 allows in one Map. */
const MOST_ENTRIES = 2 ** 24 - 1;
const MANY_NUMBERS = 64;

/**
 * Which built-in class an object has. It also goes by the class's name, for an object of another realm, as under Jest.
 */
function classOf(value: object): keyof typeof CLASSES | undefined {
  for (const name in CLASSES) if (value instanceof CLASSES[name as 'Map']) return name as 'Map';
  const name = Object.prototype.toString.call(value).slice('[object '.length, -1);
  if (Object.hasOwn(CLASSES, name)) return name as 'Map';
  // Only the runtime can tell an ordinary object with a tag of its own from a Blob or a Promise.
  if (value instanceof TypedArray || (name !== 'Object' && Symbol.toStringTag in structuredClone(value)))
    throw new Error(`${value instanceof TypedArray ? 'a Proxy of a typed array' : name} cannot travel between ranks.`);
  return undefined;
}

function isDense(array: readonly unknown[]): boolean {
  if (Object.values(array).length !== array.length) return false;
  for (let i = 0; i < array.length; i++) if (!(i in array)) return false;
  return true;
}

function isNumbers(array: readonly unknown[]): array is number[] {
  for (let i = 0; i < array.length; i++) if (typeof array[i] !== 'number') return false;
  return array.length >= MANY_NUMBERS;
}

export class Writer {
  readonly out = new ByteWriter();
  private readonly numbers = [new Map<object, number>()];
  private objects = 0;
  private readonly keys = new Map<string, number>();

  value(value: unknown): void {
    const { out } = this;
    if (typeof value === 'string') out.string(value);
    else if (typeof value === 'number') this.number(value);
    else if (value === null) out.count(Tag.NULL);
    else if (typeof value === 'object') this.object(value);
    else if (typeof value === 'boolean') out.count(value ? Tag.TRUE : Tag.FALSE);
    else if (value === undefined) out.count(Tag.UNDEFINED);
    else if (typeof value === 'bigint') this.parts(Tag.BIGINT, value.toString(16));
    else throw new Error(`a ${typeof value} could not be cloned.`);
  }

  private number(value: number): void {
    const isCount = value === value >>> 0 && !Object.is(value, -0);
    this.out.count(isCount ? Tag.COUNT : Tag.DOUBLE);
    if (isCount) this.out.count(value);
    else this.out.double(value);
  }

  private parts(tag: Tag, ...parts: unknown[]): void {
    this.out.count(tag);
    for (const part of parts) this.value(part);
  }

  /** If an object has been written before, writes a reference to it and returns true. Otherwise numbers it. */
  private isRepeated(value: object): boolean {
    const { numbers } = this;
    for (let i = 0; i < numbers.length; i++) {
      const number = numbers[i].get(value);
      if (number === undefined) continue;
      this.parts(Tag.AGAIN, number);
      return true;
    }
    if (numbers[0].set(value, this.objects++).size === MOST_ENTRIES) numbers.unshift(new Map());
    return false;
  }

  private object(value: object): void {
    if (this.isRepeated(value)) return;
    const { out } = this;
    if (Array.isArray(value)) {
      if (isDense(value)) return isNumbers(value) ? this.doubles(value) : this.list(Tag.ARRAY, value);
      this.parts(Tag.SPARSE, value.length);
    } else if (ArrayBuffer.isView(value)) {
      out.count(Tag.VIEW);
      this.key(nameOfView(value));
      return out.bytes(this.bytesOf(value.buffer, value.byteOffset, value.byteLength));
    } else {
      const isPlain = Object.getPrototypeOf(value) === Object.prototype && !(Symbol.toStringTag in value);
      const name = isPlain ? undefined : classOf(value);
      if (name !== undefined) return this.builtIn(name, value);
      out.count(Tag.OBJECT);
    }
    this.fields(value, Object.keys(value));
  }

  private bytesOf(buffer: ArrayBufferLike, offset: number, length: number): Uint8Array {
    checkObjectSize('the object', length);
    return new Uint8Array(buffer, offset, length);
  }

  private builtIn(name: keyof typeof CLASSES, value: object): void {
    if (name === 'Map') {
      const parts: unknown[] = [];
      Map.prototype.forEach.call(value, (part, key) => parts.push(key, part));
      this.list(Tag.MAP, parts);
    } else if (name === 'Set') this.list(Tag.SET, [...(Set.prototype.values.call(value) as Iterable<unknown>)]);
    else if (name === 'Date') this.parts(Tag.DATE, Date.prototype.getTime.call(value));
    else if (name === 'RegExp') this.parts(Tag.REGEXP, (value as RegExp).source, (value as RegExp).flags);
    else if (name === 'DOMException') this.parts(Tag.DOM_EXCEPTION, (value as Error).message, (value as Error).name);
    else if (name === 'ArrayBuffer') {
      this.out.count(Tag.BUFFER);
      this.out.bytes(this.bytesOf(value as ArrayBuffer, 0, (value as ArrayBuffer).byteLength));
    } else if (name === 'Error') {
      this.parts(Tag.ERROR, String((value as Error).name));
      this.fields(value, [...['message', 'cause'].filter((key) => Object.hasOwn(value, key)), 'stack']);
    } else this.parts(Tag.BOXED, (CLASSES[name].prototype.valueOf as (this: object) => unknown).call(value));
  }

  private doubles(values: readonly number[]): void {
    this.out.count(Tag.NUMBERS);
    this.out.bytes(new Uint8Array(new Float64Array(values).buffer));
  }

  private list(tag: Tag, values: readonly unknown[]): void {
    const { length } = values;
    this.out.count(tag);
    this.out.count(length);
    for (let i = 0; i < length; i++) this.value(values[i]);
  }

  private fields(value: object, keys: readonly string[]): void {
    this.out.count(keys.length);
    for (const key of keys) {
      this.key(key);
      this.value((value as Record<string, unknown>)[key]);
    }
  }

  /** Writes a key: as its number, counted from 1, if it has one, and otherwise as 0 and then its text. */
  private key(key: string): void {
    const number = this.keys.get(key);
    this.out.count(number ?? 0);
    if (number !== undefined) return;
    if (this.keys.size < NUMBERED_KEYS) this.keys.set(key, this.keys.size + 1);
    this.out.string(key);
  }
}

export function serialize(value: unknown): Uint8Array {
  const writer = new Writer();
  writer.value(value);
  return writer.out.finish();
}

/** What some code has thrown. A clone of an error keeps its message and stack, but not fields such as `code`. */
export function packThrown(cause: unknown): Uint8Array {
  for (const fields of [cause instanceof Error ? { ...cause, name: cause.name } : undefined, undefined]) {
    try {
      return serialize({ cause, fields });
    } catch {
      continue;
    }
  }
  return serialize({ cause: messageOf(cause) });
}
