/**
 * Writes values in the format of `format.ts`, and refuses what that cannot keep. It visits members in the order in which
 * `structuredClone` does, but with a stack of its own, so no depth overflows the thread's.
 */
import { isHeap } from '../freed.js';
import { checkObjectSize, leastSizeOf } from '../object-size.js';
import { nameOfView } from '../view-classes.js';
import { invalid, TuttiError } from '../../errors.js';
import { MAX_OBJECT_DEPTH } from '../../limits.js';
import { messageOf } from '../../wording.js';
import { BufferTable, checkView } from './buffer-table.js';
import { ByteWriter } from './byte-writer.js';
import { classOf, tagOf, unbox, type BuiltIn } from './classes.js';
import { NUMBERED_KEYS, Tag, type Packed } from './format.js';

/** The most entries that V8 allows in one Map. */
const MAX_MAP_ENTRIES = 2 ** 24 - 1;
const MANY_NUMBERS = 64;
const NOT_SHARED =
  'a SharedArrayBuffer cannot be shared this way, and a copy would lose what is written to it. To send a copy, pass array.slice().';

/** What `postMessage` may carry beside the bytes: the user's shared memory, or also plain buffers and the runtime's own objects. */
export type Attaching = 'nothing' | 'shared memory' | 'anything';

/**
 * What is written of an error: the name of its class, and fields of `source`. The `listed` fields are enumerable in the
 * clone, and the `unlisted` ones are not.
 */
export interface ErrorParts {
  readonly name: string;
  readonly source: object;
  readonly unlisted: readonly string[];
  readonly listed: readonly string[];
}

const isShared = (value: object): boolean => (value as ArrayBufferLike)[Symbol.toStringTag] === 'SharedArrayBuffer';

function isDense(array: readonly unknown[]): boolean {
  if (Object.values(array).length !== array.length) return false;
  for (let i = 0; i < array.length; i++) if (!(i in array)) return false;
  return true;
}

function isNumbers(array: readonly unknown[]): array is number[] {
  for (let i = 0; i < array.length; i++) if (typeof array[i] !== 'number') return false;
  return array.length >= MANY_NUMBERS;
}

/** An object whose members are still being written. Without `keys`, it is a list. */
class Frame {
  next = 0;
  readonly depth: number;

  constructor(
    readonly parent: Frame | undefined,
    readonly source: object,
    readonly keys: readonly string[] | undefined,
    readonly length: number,
  ) {
    this.depth = parent === undefined ? 1 : parent.depth + 1;
  }
}

export class Writer {
  readonly out = new ByteWriter();
  attached: object[] | undefined = undefined;
  private readonly numbers = [new Map<object, number>()];
  private objects = 0;
  private readonly keys = new Map<string, number>();
  private top: Frame | undefined = undefined;
  private table: BufferTable | undefined = undefined;

  constructor(private readonly attaching: Attaching = 'nothing') {}

  value(value: unknown): void {
    this.open(value);
    for (let frame = this.top; frame !== undefined; frame = this.top) {
      const { source, keys, length, depth } = frame;
      if (depth > MAX_OBJECT_DEPTH) throw new Error(`its objects are nested more than ${MAX_OBJECT_DEPTH} deep.`);
      // Each member may be an object that has members of its own, which come first.
      if (frame.next === length) this.top = frame.parent;
      else if (keys === undefined)
        while (frame.next < length && this.top === frame) this.open((source as unknown[])[frame.next++]);
      else while (frame.next < length && this.top === frame) this.field(source, keys[frame.next++]);
    }
  }

  /** Ends the last value. `allocate` gives the memory for the whole, unless that is very short. */
  finish(allocate?: (bytes: number) => Uint8Array): Uint8Array {
    this.table?.write();
    return this.out.finish(allocate);
  }

  private field(source: object, key: string): void {
    this.key(key);
    this.open(this.read(source, key));
  }

  protected read(source: object, key: string): unknown {
    return (source as Record<string, unknown>)[key];
  }

  /** Writes a value, but leaves an object's members to `value`. If it refuses one, it has written nothing of it. */
  protected open(value: unknown): void {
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

  /** Writes a tag and then some primitive values. */
  private parts(tag: Tag, ...parts: unknown[]): void {
    this.out.count(tag);
    for (const part of parts) this.open(part);
  }

  private counted(tag: Tag, count: number): void {
    this.out.count(tag);
    this.out.count(count);
  }

  /** An object that has been written before is written as its number. */
  private object(value: object): void {
    const { numbers } = this;
    for (let i = 0; i < numbers.length; i++) {
      const number = numbers[i].get(value);
      if (number !== undefined) return this.counted(Tag.AGAIN, number);
    }
    if (Array.isArray(value)) this.array(value);
    else if (ArrayBuffer.isView(value)) this.view(value);
    else {
      const name = classOf(value);
      if (name === 'ordinary') {
        const keys = Object.keys(value);
        this.out.count(Tag.OBJECT);
        this.members(value, keys, keys.length);
      } else if (name === 'platform') this.platformObject(value);
      else this.builtIn(name, value);
    }
    numbers[0].set(value, this.objects++);
    if (numbers[0].size === MAX_MAP_ENTRIES) numbers.unshift(new Map());
  }

  private members(source: object, keys: readonly string[] | undefined, length: number): void {
    this.out.count(length);
    if (length > 0) this.top = new Frame(this.top, source, keys, length);
  }

  private list(tag: Tag, values: readonly unknown[]): void {
    this.out.count(tag);
    this.members(values, undefined, values.length);
  }

  private array(array: readonly unknown[]): void {
    if (!isDense(array)) {
      const keys = Object.keys(array);
      this.counted(Tag.SPARSE, array.length);
      this.members(array, keys, keys.length);
    } else if (isNumbers(array)) {
      const bytes = new Uint8Array(new Float64Array(array).buffer);
      this.out.count(Tag.NUMBERS);
      this.out.bytes(bytes);
    } else this.list(Tag.ARRAY, array);
  }

  private view(view: ArrayBufferView): void {
    checkView(view);
    const { out } = this;
    const { buffer } = view;
    const name = nameOfView(view);
    if (this.isCopied(buffer)) {
      out.count(Tag.VIEW);
      this.key(name);
      this.table ??= new BufferTable(out);
      return this.table.add(buffer as ArrayBuffer, view);
    }
    // Only the runtime's own clone of a view keeps whether it follows the length of its buffer.
    const mayGrow = (buffer as ArrayBuffer).resizable || (buffer as SharedArrayBuffer).growable;
    if (mayGrow && name === tagOf(view)) return this.counted(Tag.ATTACHED, this.attach(view));
    out.count(Tag.ATTACHED_VIEW);
    this.key(name);
    out.count(this.attach(buffer));
    out.double(view.byteOffset);
    out.double(view.byteLength);
  }

  /** Whether a buffer's bytes are written, or else it is attached. A heap is shared memory too, but not the user's. */
  protected isCopied(buffer: ArrayBufferLike): boolean {
    if (!isShared(buffer)) return this.attaching !== 'anything' || isHeap(buffer);
    if (isHeap(buffer)) return true;
    if (this.attaching === 'nothing') throw new Error(NOT_SHARED);
    return false;
  }

  private attach(value: object): number {
    this.attached ??= [];
    return this.attached.push(value) - 1;
  }

  private platformObject(value: object): void {
    if (isShared(value)) {
      if (this.isCopied(value as SharedArrayBuffer))
        throw new Error('the `buffer` of an array from alloc is the whole heap, which cannot travel. Pass the array.');
    } else if (this.attaching !== 'anything') throw new Error(`${tagOf(value)} cannot travel between ranks.`);
    this.counted(Tag.ATTACHED, this.attach(value));
  }

  private buffer(buffer: ArrayBuffer): void {
    // Only a real ArrayBuffer that has not been transferred gives a DataView.
    checkView(new DataView(buffer, 0, 0));
    if (!this.isCopied(buffer)) return this.counted(Tag.ATTACHED, this.attach(buffer));
    this.out.count(Tag.BUFFER);
    this.table ??= new BufferTable(this.out);
    this.table.add(buffer);
  }

  private builtIn(name: BuiltIn, value: object): void {
    if (name === 'Map') {
      const parts: unknown[] = [];
      Map.prototype.forEach.call(value, (part, key) => parts.push(key, part));
      this.list(Tag.MAP, parts);
    } else if (name === 'Set') this.list(Tag.SET, [...(Set.prototype.values.call(value) as Iterable<unknown>)]);
    else if (name === 'Date') this.parts(Tag.DATE, Date.prototype.getTime.call(value));
    else if (name === 'RegExp') {
      const { source, flags } = new RegExp(value as RegExp);
      this.parts(Tag.REGEXP, source, flags);
    } else if (name === 'ArrayBuffer') this.buffer(value as ArrayBuffer);
    else if (name === 'Error' || name === 'DOMException') this.error(value as Error, name === 'DOMException');
    else this.parts(Tag.BOXED, unbox(name, value));
  }

  private error(error: Error, isDom: boolean): void {
    const { name, source, unlisted, listed } = this.partsOf(error, isDom);
    if (isDom) this.parts(Tag.DOM_EXCEPTION, String(error.message), name);
    else this.parts(Tag.ERROR, name);
    this.out.count(unlisted.length);
    this.members(source, [...unlisted, ...listed], unlisted.length + listed.length);
  }

  /** A clone of an error keeps its message, its stack and its cause, and no other field. */
  protected partsOf(error: Error, isDom: boolean): ErrorParts {
    const name = String(error.name);
    const { stack } = error;
    const source: Record<string, unknown> = { stack: typeof stack === 'string' ? stack : undefined };
    for (const key of isDom ? ['cause'] : ['message', 'cause']) {
      const own = Object.getOwnPropertyDescriptor(error, key);
      if (own !== undefined && 'value' in own) source[key] = key === 'message' ? String(own.value) : own.value;
    }
    return { name: name === 'AggregateError' ? 'Error' : name, source, unlisted: Object.keys(source), listed: [] };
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

export function pack(value: unknown, attaching: Attaching): Packed {
  const writer = new Writer(attaching);
  writer.value(value);
  return { bytes: writer.finish(), attached: writer.attached };
}

export const serialize = (value: unknown): Uint8Array => pack(value, 'nothing').bytes;

/** Runs `write`, which serialises `value`, and gives a refusal the error that users see. `what` names the value there. */
export function checked<T>(what: string, value: unknown, write: () => T): T {
  try {
    checkObjectSize(what, leastSizeOf(value));
    return write();
  } catch (cause) {
    throw cause instanceof TuttiError ? cause : invalid(`${what} cannot be cloned: ${messageOf(cause)}`, cause);
  }
}
