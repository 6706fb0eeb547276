/** Makes values of the bytes that `serialize.ts` writes. It keeps a stack of its own, so no depth overflows the thread's. */
import { viewNamed } from '../view-classes.js';
import { TuttiError } from '../../errors.js';
import { messageOf } from '../../wording.js';
import { ERRORS, NUMBERED_KEYS, Tag, type Packed } from './format.js';

const decoder = new TextDecoder('utf-8', { ignoreBOM: true });
const doubles = new DataView(new ArrayBuffer(8));
/** How many code units `String.fromCharCode` is given at once, as a call's arguments are limited. */
const UNITS_AT_ONCE = 4096;
/** For each length, a reusable array in which to gather a short string's characters. */
const characters: number[][] = [];

function numbersIn({ buffer, byteOffset, length }: Uint8Array): number[] {
  const view = new DataView(buffer, byteOffset, length);
  const numbers = new Array<number>(length / 8);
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

  /**
   * `left` counts the members still to read. The last `enumerable` of them are enumerable. Those before are the fields
   * that an error does not list, such as its stack.
   */
  constructor(
    readonly parent: Frame | undefined,
    readonly kind: Tag.OBJECT | Tag.ARRAY | Tag.MAP | Tag.SET,
    readonly target: object,
    public left: number,
    readonly enumerable: number,
  ) {}
}

/** Where a view lies, as the table of buffers gives it. */
interface ViewLocation {
  readonly buffer: ArrayBuffer;
  readonly offset: number;
  readonly bytes: number | undefined;
}

export class Reader {
  at = 0;
  private readonly objects: unknown[] = [];
  private readonly keys: string[] = [];
  private top: Frame | undefined = undefined;
  /** The locations that have yet to be given to views, the next one last. */
  private locations: ViewLocation[] | undefined = undefined;
  private tableEnd = 0;
  private problem: TuttiError | undefined = undefined;

  /** `copy` can be the platform's, which copies from shared memory many times faster than the default does. */
  constructor(
    private readonly bytes: Uint8Array,
    private readonly attached: readonly object[] | undefined,
    private readonly copy = (target: Uint8Array, source: Uint8Array): void => target.set(source),
  ) {}

  /** Returns where the next `length` bytes start. */
  private skip(length: number): number {
    const { at } = this;
    this.at += length;
    if (this.at > this.bytes.length) throw new Error('an object is cut short.');
    return at;
  }

  /**
   * Skips to the end of what one `Writer` wrote, where another's output may follow. If this runtime could not make some
   * part of the values that were read, it returns the reason, and they must not be used.
   */
  end(): TuttiError | undefined {
    const { problem } = this;
    if (this.locations !== undefined) this.at = this.tableEnd;
    if (this.objects.length > 0) {
      this.objects.length = 0;
      this.keys.length = 0;
    }
    this.locations = undefined;
    this.problem = undefined;
    return problem;
  }

  /**
   * Runs `make`, which may throw because the sender's runtime has more classes or more memory. The error is kept for
   * `end`, and reading goes on so that later records are not lost.
   */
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

  private countedBytes(): Uint8Array {
    return this.bytes.subarray(this.skip(this.count()), this.at);
  }

  value(): unknown {
    const value = this.open();
    for (let frame = this.top; frame !== undefined; frame = this.top) {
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
        return this.utf8(this.countedBytes());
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
    // When `stack` is first replaced, V8 formats this thread's stack from the error's name and message, which may be
    // anything by then. So it is replaced now.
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
        return this.numbered(numbersIn(this.countedBytes()));
      case Tag.SPARSE:
        return this.container(Tag.OBJECT, new Array<unknown>(this.count()));
      case Tag.MAP:
        return this.container(tag, new Map());
      case Tag.SET:
        return this.container(tag, new Set());
      case Tag.VIEW: {
        const name = this.key();
        const { buffer, offset, bytes } = this.nextLocation();
        return this.numbered(this.attempt(() => viewNamed(name, buffer, offset, bytes)));
      }
      case Tag.BUFFER:
        return this.numbered(this.nextLocation().buffer);
      case Tag.ATTACHED:
        return this.numbered(this.attached![this.count()]);
      case Tag.ATTACHED_VIEW: {
        const name = this.key();
        const buffer = this.attached![this.count()];
        const offset = this.double();
        const bytes = this.double();
        return this.numbered(viewNamed(name, buffer as ArrayBufferLike, offset, bytes));
      }
      case Tag.DATE:
        return this.numbered(new Date(this.open() as number));
      case Tag.REGEXP: {
        const source = this.open() as string;
        const flags = this.open() as string;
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

  private nextLocation(): ViewLocation {
    this.locations ??= this.table();
    return this.locations.pop()!;
  }

  /** Reads the table of buffers, which lies further on, and comes back. */
  private table(): ViewLocation[] {
    const pointer = this.skip(4);
    this.at = pointer;
    for (let i = 0; i < 4; i++) this.skip(this.bytes[pointer + i] * 2 ** (8 * i));
    const buffers: ArrayBuffer[] = [];
    for (let left = this.count(); left > 0; left--) buffers.push(this.buffer());
    const locations: ViewLocation[] = [];
    for (let left = this.count(); left > 0; left--) {
      const buffer = buffers[this.count()];
      const offset = this.count();
      const length = this.count();
      locations.push({ buffer, offset, bytes: length === 0 ? undefined : length - 1 });
    }
    this.tableEnd = this.at;
    this.at = pointer + 4;
    return locations.reverse();
  }

  private buffer(): ArrayBuffer {
    const options = this.count() === 0 ? undefined : { maxByteLength: this.double() };
    const bytes = this.countedBytes();
    const buffer = this.attempt(() => new ArrayBuffer(bytes.length, options));
    if (buffer !== undefined) this.copy(new Uint8Array(buffer, 0, bytes.length), bytes);
    return buffer!;
  }

  private utf8(bytes: Uint8Array): string {
    // A browser's decoder refuses shared memory.
    return (
      this.attempt(() => decoder.decode(bytes.buffer instanceof ArrayBuffer ? bytes : new Uint8Array(bytes))) ?? ''
    );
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
    characters[length] ??= Array.from({ length }, () => 0);
    const codes = characters[length];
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
