/** Checks a call's arguments and lays them out for C. */
import { inspect } from 'node:util';
import { TuttiError, type ErrorCode } from '@tutti/core';
import type { Addon, Word } from './addon.js';
import { canShrink, isDetached } from './buffers.js';
import { Registration } from './callbacks.js';
import { resourceOf, type Resource } from './handle.js';
import { expectedInstead, writeNumber } from './numbers.js';
import { bytesAt, type Block, type Scratch } from './scratch.js';
import { sizeOf, type Field, type HandleShape, type RecordLayout, type Shape, type Slot, type Table } from './table.js';

export type Values = Readonly<Record<string, unknown>>;
type Of<Kind extends Shape['kind']> = Extract<Shape, { kind: Kind }>;

export const MAX_LIST_LENGTH = 2 ** 20;
const MAX_DEPTH = 8;
const utf8 = new TextEncoder();

/** Runs the caller's getters before anything is checked, so that none can close a handle or detach a buffer afterwards. */
export function snapshot(value: unknown, depth = 0): unknown {
  if (typeof value !== 'object' || value === null || ArrayBuffer.isView(value) || resourceOf(value)) return value;
  if (depth > MAX_DEPTH) return Symbol('nested too deeply');
  if (Array.isArray(value)) {
    return value.length > MAX_LIST_LENGTH ? Symbol('too long') : Array.from(value, (one) => snapshot(one, depth + 1));
  }
  const copy: Record<string, unknown> = {};
  for (const name of Object.keys(value))
    if (name !== '__proto__') copy[name] = snapshot((value as Values)[name], depth + 1);
  return copy;
}

const isAbsent = (value: unknown): value is null | undefined => value === undefined || value === null;

export class Encoder {
  readonly handles: Resource[] = [];
  readonly released: Resource[] = [];
  readonly buffers: ArrayBufferView[] = [];
  readonly callbacks: Registration[] = [];
  /** The tokens of callbacks whose context slots have not been encoded yet. */
  private readonly tokens: number[] = [];

  private readonly addon: Addon;
  private readonly table: Table;
  private readonly scratch: Scratch;

  constructor(
    private readonly library: { readonly addon: Addon; readonly table: Table; readonly scratch: Scratch },
    private readonly functionName: string,
  ) {
    this.addon = library.addon;
    this.table = library.table;
    this.scratch = library.scratch;
  }

  refuse(problem: string, code: ErrorCode = 'ERR_INVALID_ARGUMENT'): TuttiError {
    return new TuttiError(code, `${this.functionName}: ${problem}.`);
  }

  private wrongValue(path: string, wanted: string, value: unknown): TuttiError {
    const type = resourceOf(value)?.type;
    const shown =
      type === undefined ? inspect(value, { depth: 0, maxArrayLength: 3, maxStringLength: 40 }) : `a ${type}`;
    return this.refuse(`\`${path}\` must be ${wanted}, but is ${shown}`);
  }

  /** Returns the value of a slot, whether the caller gives it or it follows from the others. */
  valueOf({ name, role, value, lists = [] }: Slot, siblings: Values): unknown {
    if (role === 'fixed') return value;
    if (role === 'context') return this.tokens.pop();
    if (role !== 'length') return siblings[name];
    const lengths = new Set(
      lists.map((list) => siblings[list]).flatMap((one) => (Array.isArray(one) ? [one.length] : [])),
    );
    if (lengths.size > 1) throw this.refuse(`${lists.join(' and ')} must have the same length`);
    return [...lengths][0] ?? 0;
  }

  /** Encodes a value that C takes in a register. A record goes as its address, from which the glue copies it. */
  word(shape: Shape, value: unknown, path: string, siblings: Values): Word {
    if (isAbsent(value) && 'optional' in shape && shape.optional) return 0;
    switch (shape.kind) {
      case 'number':
      case 'enum':
        return this.number(shape, value, path);
      case 'string':
        return this.string(value, path);
      case 'handle':
        return this.handle(shape, value, path);
      case 'buffer':
        return this.buffer(shape, value, path, siblings);
      case 'list':
        return this.list(shape.of, value, path, siblings);
      case 'callback':
        return this.callback(shape.name, value, path);
      default:
        return this.layOut(shape.kind === 'pointer' ? shape.to : shape, value, path, siblings, undefined).address;
    }
  }

  /** Writes a value to scratch memory. The mask of an `inout` record also says which fields the library is to fill in. */
  layOut(shape: Shape, value: unknown, path: string, siblings: Values, role: Slot['role']): Block {
    const block = this.scratch.take(sizeOf(shape, this.table));
    if (shape.kind === 'record')
      this.record(this.table.records[shape.name], value ?? {}, block, block.at, path, role === 'inout');
    else if (role !== 'out') this.write(shape, value, block, block.at, path, siblings);
    return block;
  }

  private write(shape: Shape, value: unknown, block: Block, at: number, path: string, siblings: Values): void {
    if (shape.kind === 'record') {
      this.record(this.table.records[shape.name], value, block, at, path, false);
    } else if (shape.kind === 'array') {
      if (!Array.isArray(value) || value.length > shape.length)
        throw this.wrongValue(path, `an Array of up to ${shape.length}`, value);
      this.elements(shape.of, value, block, at, path, siblings);
    } else if (shape.kind === 'text') {
      const bytes = typeof value === 'string' ? utf8.encode(value) : undefined;
      if (!bytes || bytes.length >= shape.length)
        throw this.wrongValue(path, `a string of under ${shape.length} bytes`, value);
      bytesAt(block.view, at, shape.length).set(bytes);
    } else if (shape.kind === 'bytes') {
      if (!(value instanceof Uint8Array) || value.length !== shape.length)
        throw this.wrongValue(path, `a Uint8Array of ${shape.length}`, value);
      bytesAt(block.view, at, shape.length).set(value);
    } else {
      const type = shape.kind === 'number' || shape.kind === 'enum' ? shape.type : 'u64';
      writeNumber(block.view, at, type, this.word(shape, value, path, siblings));
    }
  }

  private elements(of: Shape, values: unknown[], block: Block, at: number, path: string, siblings: Values): void {
    const size = sizeOf(of, this.table);
    values.forEach((value, i) => this.write(of, value, block, at + i * size, `${path}[${i}]`, siblings));
  }

  private record(layout: RecordLayout, value: unknown, block: Block, at: number, path: string, query: boolean): void {
    if (isAbsent(value) || Object.getPrototypeOf(value) !== Object.prototype)
      throw this.wrongValue(path, 'an object', value);
    const given = value as Values;
    const { fields, mask, initial, union } = layout;
    let count = 0;
    for (const name in given) {
      if (given[name] === undefined) continue;
      count++;
      if (union && count > 1) throw this.refuse(`\`${path}\` is a union, so it takes one field`);
      if (fields.some((field) => field.name === name && field.role === undefined)) continue;
      const known = fields.filter((field) => field.role === undefined).map((field) => field.name);
      throw this.refuse(`\`${path}\` has no field \`${name}\` to set. It has ${known.join(', ')}`);
    }
    // Without a mask, the library cannot tell that a pointer was left out.
    const pointers = fields.filter(({ shape }) => !mask && (shape.kind === 'callback' || shape.kind === 'buffer'));
    const missing = pointers.filter(({ name }) => given[name] === undefined).map(({ name }) => name);
    if (missing.length > (union ? pointers.length - 1 : 0) && missing.length > 0) {
      throw this.refuse(`\`${path}\` needs ${missing.join(union ? ' or ' : ' and ')}`);
    }
    if (initial !== undefined) bytesAt(block.view, at, layout.size).set(Buffer.from(initial, 'hex'));
    let bits = 0;
    let maskField: Field | undefined;
    for (const field of fields) {
      const own = this.valueOf(field, given);
      if (field.name === mask?.name) maskField = field;
      if (own === undefined || field === maskField) continue;
      this.write(field.shape, own, block, at + field.offset, `${path}.${field.name}`, given);
      bits |= field.bit ?? 0;
    }
    if (maskField === undefined) return;
    // A bit whose field was not given would have the library follow a null pointer.
    const wanted = query ? fields.filter(({ shape }) => shape.kind !== 'buffer' && shape.kind !== 'list') : [];
    const allowed = wanted.reduce((all, { bit = 0 }) => all | bit, bits | mask!.flags);
    const asked = Number(
      this.number({ kind: 'number', type: 'u32' }, given[maskField.name] ?? 0, `${path}.${maskField.name}`),
    );
    if ((asked & ~allowed) !== 0) {
      throw this.refuse(
        `\`${path}.${maskField.name}\` has bits (0x${((asked & ~allowed) >>> 0).toString(16)}) of fields that are not given`,
      );
    }
    this.write(maskField.shape, (bits | asked) >>> 0, block, at + maskField.offset, path, given);
  }

  private number(shape: Of<'number' | 'enum'>, value: unknown, path: string): Word {
    const shift = shape.kind === 'number' ? shape.shift : undefined;
    const wanted =
      shift !== undefined && Number(value) === 0 ? 'above zero' : expectedInstead(shift ? 'u32' : shape.type, value);
    if (wanted !== undefined) throw this.wrongValue(path, wanted, value);
    const names = shape.kind === 'enum' ? (this.table.enums[shape.name] as Values | undefined) : undefined;
    if (names !== undefined && !(String(value) in names))
      throw this.wrongValue(path, `a value of ${(shape as Of<'enum'>).name}`, value);
    return shift ? Number(value) * 2 ** shift : (value as Word);
  }

  private string(value: unknown, path: string): Word {
    if (typeof value !== 'string' || value.includes('\0'))
      throw this.wrongValue(path, 'a string without a null character', value);
    const bytes = utf8.encode(value);
    const block = this.scratch.take(bytes.length + 1);
    bytesAt(block.view, block.at, bytes.length).set(bytes);
    return block.address;
  }

  private handle({ name, releases }: HandleShape, value: unknown, path: string): Word {
    const resource = resourceOf(value);
    if (resource?.type !== name) throw this.wrongValue(path, `a ${name}`, value);
    if (!resource.open) throw this.refuse(`\`${path}\` is a ${name} that has been released`, 'ERR_CLOSED');
    for (const other of this.handles) {
      if (other.type === name) continue;
      const unrelated =
        (resource.ancestor(other.type) ?? other) !== other || (other.ancestor(name) ?? resource) !== resource;
      if (unrelated) throw this.refuse(`\`${path}\` and the ${other.type} that is given do not belong together`);
    }
    const whyInUse = releases ? resource.whyInUse() : undefined;
    if (whyInUse !== undefined) throw this.refuse(`\`${path}\` cannot be released: ${whyInUse}`);
    if (releases) this.released.push(resource);
    this.handles.push(resource);
    return resource.address;
  }

  private buffer({ bytes, orAddress }: Of<'buffer'>, value: unknown, path: string, siblings: Values): Word {
    if (!ArrayBuffer.isView(value)) {
      if (orAddress && expectedInstead('u64', value) === undefined) return value as Word;
      throw this.wrongValue(path, `a typed array${orAddress ? ' or an address' : ''}`, value);
    }
    if (canShrink(value)) throw this.refuse(`\`${path}\` is in a resizable ArrayBuffer. Copy it to a fixed one`);
    this.addon.measure(value);
    const { 0: address, 1: length } = this.addon.measured;
    if (length === 0 && isDetached(value))
      throw this.refuse(`the memory of \`${path}\` is gone: it was transferred or released`);
    const needed = evaluate(bytes, siblings);
    if (needed === undefined || !(length >= Number(needed))) {
      throw this.refuse(`\`${path}\` has ${length} bytes, but the call uses ${needed ?? 'a length that is not valid'}`);
    }
    this.buffers.push(value);
    return address;
  }

  private list(of: Shape, value: unknown, path: string, siblings: Values): Word {
    if (!Array.isArray(value)) throw this.wrongValue(path, `an Array of at most ${MAX_LIST_LENGTH}`, value);
    const block = this.scratch.take(Math.max(1, value.length * sizeOf(of, this.table)));
    this.elements(of, value, block, block.at, path, siblings);
    return block.address;
  }

  private callback(name: string, value: unknown, path: string): Word {
    if (typeof value !== 'function') throw this.wrongValue(path, 'a function', value);
    const registration = new Registration(
      this.library,
      this.table.callbacks[name],
      value as (...values: unknown[]) => void,
    );
    this.callbacks.push(registration);
    this.tokens.push(registration.token);
    return this.addon.trampoline(name);
  }
}

/** Returns the formula's value, or nothing if it throws, as it may on arguments that have not been checked yet. */
export function evaluate<T>(formula: (values: never) => T, values: Values): T | undefined {
  try {
    return formula(values as never);
  } catch {
    return undefined;
  }
}
