/**
 * Structured clone to bytes and back, which the web has no call for. As in Node, a view is written as its own bytes and
 * not its whole buffer. The bytes hold the length of a JSON text, that text, and then the contents of every buffer.
 */
import { nameOfView, viewNamed } from '../data/view-classes.js';
import { joinBytes } from './join-bytes.js';

/** What JSON keeps stands for itself. Anything else is its kind followed by its parts. */
type Item = string | number | boolean | null | Item[];

const ERRORS: Record<string, ErrorConstructor> = {
  EvalError,
  RangeError,
  ReferenceError,
  SyntaxError,
  TypeError,
  URIError,
};

class Writer {
  readonly buffers: Uint8Array[] = [];
  /** Objects are numbered as they are first met, and written again as that number. */
  private readonly numbers = new Map<object, number>();

  write(value: unknown): Item {
    if (value === null || typeof value === 'string' || typeof value === 'boolean') return value;
    if (value === undefined) return ['undefined'];
    if (typeof value === 'bigint') return ['bigint', String(value)];
    if (Object.is(value, -0)) return ['number', '-0'];
    if (typeof value === 'number') return Number.isFinite(value) ? value : ['number', String(value)];
    if (typeof value !== 'object') throw new Error(`a ${typeof value} could not be cloned.`);
    const number = this.numbers.get(value);
    if (number !== undefined) return ['again', number];
    this.numbers.set(value, this.numbers.size);
    return this.object(value);
  }

  private object(value: object): Item {
    if (ArrayBuffer.isView(value))
      return ['view', this.bytes(new Uint8Array(value.buffer, value.byteOffset, value.byteLength)), nameOfView(value)];
    if (value instanceof ArrayBuffer) return ['buffer', this.bytes(new Uint8Array(value))];
    if (Array.isArray(value)) return this.array(value);
    if (value instanceof Map) return ['map', this.list([...(value as Map<unknown, unknown>)].flat())];
    if (value instanceof Set) return ['set', this.list([...(value as Set<unknown>)])];
    if (value instanceof Date) return ['date', this.write(value.getTime())];
    if (value instanceof RegExp) return ['regexp', value.source, value.flags];
    if (value instanceof DOMException) return ['exception', value.name, value.message];
    if (value instanceof Error) return this.error(value);
    if ([Boolean, Number, String, BigInt].some((Box) => value instanceof Box))
      return ['boxed', this.write(value.valueOf())];
    // Only the runtime can tell an ordinary object with a tag of its own from a Blob or a Promise.
    const { [Symbol.toStringTag]: tag } = value as { [Symbol.toStringTag]?: string };
    if (tag !== undefined && Symbol.toStringTag in structuredClone(value))
      throw new Error(`${tag} cannot travel between ranks.`);
    return ['object', this.fields(value)];
  }

  private array(value: unknown[]): Item {
    const keys = Object.keys(value);
    // Indices come first among keys, so such an array has no hole and no other property.
    const dense = keys.length === value.length && (keys.length === 0 || keys.at(-1) === String(keys.length - 1));
    return dense ? ['array', this.list(value)] : ['sparse', this.fields(value), value.length];
  }

  private error(error: Error): Item {
    const kept = ['message', 'cause'].filter((key) => Object.hasOwn(error, key)) as (keyof Error)[];
    const fields = [...kept, 'stack' as const].flatMap((key) => [key, error[key]]);
    return ['error', this.list(fields), String(error.name)];
  }

  private fields(value: object): Item[] {
    return this.list(Object.entries(value).flat());
  }

  private list(values: readonly unknown[]): Item[] {
    return Array.from(values, (value) => this.write(value));
  }

  private bytes(bytes: Uint8Array): number {
    this.buffers.push(bytes);
    return bytes.length;
  }
}

class Reader {
  private readonly objects: unknown[] = [];

  constructor(
    private readonly bytes: Uint8Array,
    private at: number,
  ) {}

  read(item: Item): unknown {
    if (!Array.isArray(item)) return item;
    const [kind, first, second] = item as [string, never, never];
    if (kind === 'undefined') return undefined;
    if (kind === 'bigint') return BigInt(first);
    if (kind === 'number') return Number(first);
    if (kind === 'again') return this.objects[first];
    // It gets its number before its contents are read, as they may lead back to it.
    const value = this.create(kind, first, second);
    this.objects.push(value);
    if (Array.isArray(first) && kind !== 'date' && kind !== 'boxed') this.fill(value, kind, first);
    return value;
  }

  private create(kind: string, first: never, second: never): object {
    if (kind === 'view') return viewNamed(second, this.take(first));
    if (kind === 'buffer') return new Uint8Array(this.take(first)).buffer;
    if (kind === 'array') return [];
    if (kind === 'sparse') return new Array<unknown>(second);
    if (kind === 'map') return new Map();
    if (kind === 'set') return new Set();
    if (kind === 'date') return new Date(this.read(first) as number);
    if (kind === 'regexp') return new RegExp(first, second);
    if (kind === 'exception') return new DOMException(second, first);
    if (kind === 'error') return new (Object.hasOwn(ERRORS, second) ? ERRORS[second] : Error)();
    return kind === 'boxed' ? (Object(this.read(first)) as object) : {};
  }

  private fill(value: object, kind: string, items: Item[]): void {
    for (let i = 0; i < items.length;) {
      const part = this.read(items[i++]);
      if (kind === 'array') (value as unknown[]).push(part);
      else if (value instanceof Set) value.add(part);
      else if (value instanceof Map) value.set(part, this.read(items[i++]));
      else {
        // Not an assignment, by which a key `__proto__` would set the prototype.
        const field = { value: this.read(items[i++]), enumerable: kind !== 'error', writable: true };
        Object.defineProperty(value, part as string, { ...field, configurable: true });
      }
    }
  }

  private take(count: number): Uint8Array {
    return this.bytes.subarray(this.at, (this.at += count));
  }
}

export function serialize(value: unknown): Uint8Array {
  const writer = new Writer();
  const text = new TextEncoder().encode(JSON.stringify(writer.write(value)));
  return joinBytes([new Uint8Array(Uint32Array.of(text.length).buffer), text, ...writer.buffers]);
}

export function deserialize(bytes: Uint8Array): unknown {
  const end = 4 + new DataView(bytes.buffer, bytes.byteOffset).getUint32(0, true);
  // A copy, as a decoder refuses shared memory.
  return new Reader(bytes, end).read(
    JSON.parse(new TextDecoder().decode(new Uint8Array(bytes.subarray(4, end)))) as Item,
  );
}
