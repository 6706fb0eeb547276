import { viewNamed } from '../data/view-classes.js';
import { NUMBERED_KEYS, Tag } from './format.js';

const ERRORS: Record<string, ErrorConstructor> = {
  EvalError,
  RangeError,
  ReferenceError,
  SyntaxError,
  TypeError,
  URIError,
};
const decoder = new TextDecoder('utf-8', { ignoreBOM: true });
const doubles = new DataView(new ArrayBuffer(8));
/** How many code units `String.fromCharCode` is given at once, as a call's arguments are limited. */
const UNITS_AT_ONCE = 4096;
/** By length, an array to gather a short string's characters in. */
const characters: number[][] = [];

function numbersIn({ buffer, byteOffset, length }: Uint8Array): number[] {
  const [view, numbers] = [new DataView(buffer, byteOffset, length), new Array<number>(length / 8)];
  for (let i = 0; i < numbers.length; i++) numbers[i] = view.getFloat64(8 * i, true);
  return numbers;
}

export class Reader {
  at = 0;
  private readonly objects: unknown[] = [];
  private readonly keys: string[] = [];

  /** Out of shared memory, the platform's `copy` is many times faster than the default. */
  constructor(
    private readonly bytes: Uint8Array,
    private readonly copy = (target: Uint8Array, source: Uint8Array): void => target.set(source),
  ) {}

  /** Returns where the next `length` bytes start. */
  private skip(length: number): number {
    const { at } = this;
    if ((this.at += length) > this.bytes.length) throw new Error('an object is cut short.');
    return at;
  }

  /** What follows has been written by another `Writer`, which numbers its objects and keys afresh. */
  forget(): void {
    if (this.objects.length > 0) this.objects.length = this.keys.length = 0;
  }

  count(): number {
    for (let count = 0, shift = 0; ; shift += 7) {
      const byte = this.bytes[this.skip(1)];
      count |= (byte & 0x7f) << shift;
      if (byte < 0x80) return count >>> 0;
    }
  }

  private part(): Uint8Array {
    return this.bytes.subarray(this.skip(this.count()), this.at);
  }

  private buffer(): ArrayBuffer {
    const part = this.part();
    const own = new Uint8Array(part.length);
    this.copy(own, part);
    return own.buffer;
  }

  value(): unknown {
    const tag: Tag = this.count();
    switch (tag) {
      case Tag.UNDEFINED:
        return undefined;
      case Tag.NULL:
        return null;
      case Tag.FALSE:
      case Tag.TRUE:
        return tag === Tag.TRUE;
      case Tag.COUNT:
        return this.count();
      case Tag.DOUBLE:
        for (let i = 0, at = this.skip(8); i < 8; i++) doubles.setUint8(i, this.bytes[at + i]);
        return doubles.getFloat64(0, true);
      case Tag.BIGINT: {
        const digits = this.value() as string;
        return digits.startsWith('-') ? -BigInt(`0x${digits.slice(1)}`) : BigInt(`0x${digits}`);
      }
      case Tag.ASCII:
        return this.ascii(this.count());
      case Tag.UTF8: {
        const part = this.part();
        // A browser's decoder refuses shared memory.
        return decoder.decode(part.buffer instanceof ArrayBuffer ? part : new Uint8Array(part));
      }
      case Tag.UTF16:
        return this.utf16(this.count());
      case Tag.AGAIN:
        return this.objects[this.value() as number];
      case Tag.OBJECT:
        return this.fields(this.numbered({}));
      case Tag.ARRAY: {
        const array = this.numbered<unknown[]>([]);
        for (let left = this.count(); left > 0; left--) array.push(this.value());
        return array;
      }
      default:
        return this.builtIn(tag);
    }
  }

  /** An object gets its number before its contents are read, as they may lead back to it. */
  private numbered<T>(object: T): T {
    this.objects.push(object);
    return object;
  }

  private builtIn(tag: Tag): unknown {
    switch (tag) {
      case Tag.NUMBERS:
        return this.numbered(numbersIn(this.part()));
      case Tag.SPARSE:
        return this.fields(this.numbered(new Array<unknown>(this.value() as number)));
      case Tag.MAP: {
        const map = this.numbered(new Map());
        for (let left = this.count(); left > 0; left -= 2) map.set(this.value(), this.value());
        return map;
      }
      case Tag.SET: {
        const set = this.numbered(new Set());
        for (let left = this.count(); left > 0; left--) set.add(this.value());
        return set;
      }
      case Tag.VIEW:
        return this.numbered(viewNamed(this.key(), this.buffer()));
      case Tag.BUFFER:
        return this.numbered(this.buffer());
      case Tag.DATE:
        return this.numbered(new Date(this.value() as number));
      case Tag.REGEXP:
        return this.numbered(new RegExp(this.value() as string, this.value() as string));
      case Tag.BOXED:
        return this.numbered<unknown>(Object(this.value()));
      case Tag.DOM_EXCEPTION:
        return this.numbered(new DOMException(this.value() as string, this.value() as string));
      case Tag.ERROR: {
        const name = this.value() as string;
        return this.fields(this.numbered(new (Object.hasOwn(ERRORS, name) ? ERRORS[name] : Error)()), false);
      }
      default:
        throw new Error(`an object has the unknown tag ${tag}.`);
    }
  }

  private fields(object: object, enumerable = true): object {
    for (let left = this.count(); left > 0; left--) {
      const key = this.key();
      const value = this.value();
      // An assignment would set the prototype by `__proto__`, and fail on `toString` where the intrinsics are frozen.
      if (enumerable && !(key in object)) (object as Record<string, unknown>)[key] = value;
      else Object.defineProperty(object, key, { value, enumerable, writable: true, configurable: true });
    }
    return object;
  }

  private key(): string {
    const number = this.count();
    if (number > 0) return this.keys[number - 1];
    const key = this.value() as string;
    if (this.keys.length < NUMBERED_KEYS) this.keys.push(key);
    return key;
  }

  private ascii(length: number): string {
    const at = this.skip(length);
    const codes = (characters[length] ??= Array.from({ length }, () => 0));
    for (let i = 0; i < length; i++) codes[i] = this.bytes[at + i];
    return String.fromCharCode(...codes);
  }

  private utf16(length: number): string {
    let text = '';
    while (text.length < length)
      text += String.fromCharCode(
        ...Array.from({ length: Math.min(UNITS_AT_ONCE, length - text.length) }, () => this.count()),
      );
    return text;
  }
}

export const deserialize = (bytes: Uint8Array): unknown => new Reader(bytes).value();

/** Undoes `packThrown`. */
export function unpackThrown(bytes: Uint8Array): unknown {
  const { cause, fields } = deserialize(bytes) as { cause: unknown; fields?: object };
  return fields === undefined ? cause : Object.assign(cause as object, fields);
}
