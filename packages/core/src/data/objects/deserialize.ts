/** Makes values of the bytes that `serialize.ts` writes. It keeps a stack of its own, so no depth overflows the thread's. */
import { viewNamed } from '../view-classes.js';
import { TuttiError } from '../../errors.js';
import { messageOf } from '../../wording.js';
import { ERRORS, NUMBERED_KEYS, Tag, type Packed } from './format.js';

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

function newError(name: string): Error {
  return name === 'AggregateError'
    ? new AggregateError([])
    : new (Object.hasOwn(ERRORS, name) ? ERRORS[name] : Error)();
}

const OMITTED = Symbol('omitted');

/** An object whose members are still being read. */
class Frame {
  /** A Map's key, until its value has been read. */
  key: unknown = undefined;

  /** While more than `enumerable` fields are left, they are those that an error does not list, such as its stack. */
  constructor(
    readonly parent: Frame | undefined,
    readonly kind: Tag.OBJECT | Tag.ARRAY | Tag.MAP | Tag.SET,
    readonly target: object,
    public left: number,
    readonly enumerable: number,
  ) {}
}

/** Where a view lies, as the table of buffers gives it. */
interface Place {
  readonly buffer: ArrayBuffer;
  readonly offset: number;
  readonly bytes: number | undefined;
}

export class Reader {
  at = 0;
  private readonly objects: unknown[] = [];
  private readonly keys: string[] = [];
  private top: Frame | undefined = undefined;
  /** The places that have yet to be given to views, the next one last. */
  private places: Place[] | undefined = undefined;
  private tableEnd = 0;
  private problem: TuttiError | undefined = undefined;

  /** Out of shared memory, the platform's `copy` is many times faster than the default. */
  constructor(
    private readonly bytes: Uint8Array,
    private readonly attached: readonly object[] | undefined,
    private readonly copy = (target: Uint8Array, source: Uint8Array): void => target.set(source),
  ) {}

  /** Returns where the next `length` bytes start. */
  private skip(length: number): number {
    const { at } = this;
    if ((this.at += length) > this.bytes.length) throw new Error('an object is cut short.');
    return at;
  }

  /**
   * Passes the end of what one `Writer` wrote, after which another's may follow. If this runtime could not make some part
   * of those values, it returns why, and they must not be used.
   */
  end(): TuttiError | undefined {
    const { problem } = this;
    if (this.places !== undefined) this.at = this.tableEnd;
    if (this.objects.length > 0) this.objects.length = this.keys.length = 0;
    this.places = this.problem = undefined;
    return problem;
  }

  /** The sender's runtime may have more classes or more memory. Reading goes on, so that later records are not lost. */
  private attempt<T>(make: () => T): T | undefined {
    try {
      return make();
    } catch (cause) {
      const message = `an object has arrived that cannot be made here: ${messageOf(cause)}`;
      this.problem ??= new TuttiError('ERR_UNSUPPORTED', message, { cause });
      return undefined;
    }
  }

  count(): number {
    for (let count = 0, shift = 0; ; shift += 7) {
      const byte = this.bytes[this.skip(1)];
      count |= (byte & 0x7f) << shift;
      if (byte < 0x80) return count >>> 0;
    }
  }

  private double(): number {
    for (let i = 0, at = this.skip(8); i < 8; i++) doubles.setUint8(i, this.bytes[at + i]);
    return doubles.getFloat64(0, true);
  }

  private part(): Uint8Array {
    return this.bytes.subarray(this.skip(this.count()), this.at);
  }

  value(): unknown {
    const value = this.open();
    for (let frame; (frame = this.top) !== undefined;) {
      // Each member may be an object that has members of its own, which come first.
      if (frame.left === 0) this.top = frame.parent;
      else if (frame.kind === Tag.OBJECT) while (frame.left > 0 && this.top === frame) this.field(frame);
      else while (frame.left > 0 && this.top === frame) this.element(frame);
    }
    return value;
  }

  private field(frame: Frame): void {
    const { target } = frame;
    const enumerable = frame.left-- <= frame.enumerable;
    const key = this.key();
    const value = this.open();
    if (value === OMITTED) return;
    // An assignment would set the prototype by `__proto__`, and fail on `toString` where the intrinsics are frozen.
    if (enumerable && !(key in target)) (target as Record<string, unknown>)[key] = value;
    else Object.defineProperty(target, key, { value, enumerable, writable: true, configurable: true });
  }

  private element(frame: Frame): void {
    const { kind, target } = frame;
    const left = --frame.left;
    const value = this.open();
    if (kind === Tag.ARRAY) (target as unknown[]).push(value === OMITTED ? undefined : value);
    else if (kind === Tag.MAP && left % 2 === 1) frame.key = value;
    else if (value === OMITTED || frame.key === OMITTED) return;
    else if (kind === Tag.MAP) (target as Map<unknown, unknown>).set(frame.key, value);
    else (target as Set<unknown>).add(value);
  }

  /** Reads a value, but leaves an object's members to `value`. */
  private open(): unknown {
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
        return this.double();
      case Tag.ASCII:
        return this.ascii(this.count());
      case Tag.UTF8:
        return this.utf8(this.part());
      case Tag.UTF16:
        return this.utf16(this.count());
      case Tag.AGAIN:
        return this.objects[this.count()];
      case Tag.OBJECT:
        return this.container(tag, {});
      case Tag.ARRAY:
        return this.container(tag, []);
      default:
        return this.builtIn(tag);
    }
  }

  /** An object gets its number before its members are read, as they may lead back to it. */
  private numbered<T>(object: T): T {
    this.objects.push(object);
    return object;
  }

  private container(kind: Frame['kind'], target: object, unlisted = 0): object {
    const count = this.count();
    if (count > 0) this.top = new Frame(this.top, kind, target, count, count - unlisted);
    return this.numbered(target);
  }

  private error(error: Error): object {
    // V8 would otherwise word this thread's stack when it is replaced, from a name and a message that may be anything by then.
    Reflect.set(error, 'stack', undefined);
    return this.container(Tag.OBJECT, error, this.count());
  }

  private builtIn(tag: Tag): unknown {
    switch (tag) {
      case Tag.BIGINT: {
        const digits = this.open() as string;
        return this.attempt(() => (digits.startsWith('-') ? -BigInt(`0x${digits.slice(1)}`) : BigInt(`0x${digits}`)));
      }
      case Tag.NUMBERS:
        return this.numbered(numbersIn(this.part()));
      case Tag.SPARSE:
        return this.container(Tag.OBJECT, new Array<unknown>(this.count()));
      case Tag.MAP:
        return this.container(tag, new Map());
      case Tag.SET:
        return this.container(tag, new Set());
      case Tag.VIEW: {
        const name = this.key();
        const { buffer, offset, bytes } = this.place();
        return this.numbered(this.attempt(() => viewNamed(name, buffer, offset, bytes)));
      }
      case Tag.BUFFER:
        return this.numbered(this.place().buffer);
      case Tag.ATTACHED:
        return this.numbered(this.attached![this.count()]);
      case Tag.ATTACHED_VIEW: {
        const [name, buffer, offset, bytes] = [this.key(), this.attached![this.count()], this.double(), this.double()];
        return this.numbered(viewNamed(name, buffer as ArrayBufferLike, offset, bytes));
      }
      case Tag.DATE:
        return this.numbered(new Date(this.open() as number));
      case Tag.REGEXP: {
        const [source, flags] = [this.open() as string, this.open() as string];
        return this.numbered(this.attempt(() => new RegExp(source, flags)));
      }
      case Tag.BOXED:
        return this.numbered<unknown>(Object(this.open()));
      case Tag.DOM_EXCEPTION:
        return this.error(new DOMException(this.open() as string, this.open() as string));
      case Tag.ERROR:
        return this.error(newError(this.open() as string));
      case Tag.OMITTED:
        return OMITTED;
      default:
        throw new Error(`an object has the unknown tag ${tag}.`);
    }
  }

  private place(): Place {
    return (this.places ??= this.table()).pop()!;
  }

  /** Reads the table of buffers, which lies further on, and comes back. */
  private table(): Place[] {
    const pointer = this.skip(4);
    this.at = pointer;
    for (let i = 0; i < 4; i++) this.skip(this.bytes[pointer + i] * 2 ** (8 * i));
    const buffers: ArrayBuffer[] = [];
    for (let left = this.count(); left > 0; left--) buffers.push(this.buffer());
    const places: Place[] = [];
    for (let left = this.count(); left > 0; left--) {
      const [buffer, offset, length] = [buffers[this.count()], this.count(), this.count()];
      places.push({ buffer, offset, bytes: length === 0 ? undefined : length - 1 });
    }
    this.tableEnd = this.at;
    this.at = pointer + 4;
    return places.reverse();
  }

  private buffer(): ArrayBuffer {
    const options = this.count() === 0 ? undefined : { maxByteLength: this.double() };
    const part = this.part();
    const buffer = this.attempt(() => new ArrayBuffer(part.length, options));
    if (buffer !== undefined) this.copy(new Uint8Array(buffer, 0, part.length), part);
    return buffer!;
  }

  private utf8(part: Uint8Array): string {
    // A browser's decoder refuses shared memory.
    return this.attempt(() => decoder.decode(part.buffer instanceof ArrayBuffer ? part : new Uint8Array(part))) ?? '';
  }

  private key(): string {
    const number = this.count();
    if (number > 0) return this.keys[number - 1];
    const key = this.open() as string;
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

/** Throws a `TuttiError` if this runtime cannot make the value. */
export function unpack({ bytes, attached }: Packed): unknown {
  const reader = new Reader(bytes, attached);
  const value = reader.value();
  const problem = reader.end();
  if (problem !== undefined) throw problem;
  return value;
}

export const deserialize = (bytes: Uint8Array): unknown => unpack({ bytes });

/** Undoes `packThrown`. A part that this runtime cannot make is undefined. */
export const unpackThrown = (bytes: Uint8Array): unknown => new Reader(bytes, undefined).value();
