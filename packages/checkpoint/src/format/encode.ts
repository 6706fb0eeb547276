/** Turns values into a graph, and lists the arrays that hold their bytes. It copies no typed array. */
import type { DType, TypedArray } from '@tutti/core';
import {
  checkView,
  classOf,
  invalid,
  isHeap,
  localPartOf,
  MAX_OBJECT_DEPTH,
  nameOfView,
  reasonOf,
  Region,
  show,
  tagOf,
  typeOfArray,
  unbox,
  type LocalPart,
} from '@tutti/core/checkpointing';
import { packed, rangeOf, storedOf, widthOf, type Stored } from '../cells.js';
import { isTypedArray, Marked } from '../fields.js';
import type { Entries, Graph, Node, StoredBuffer, Value } from './graph.js';
import { METADATA } from './safetensors.js';

/** An array of a state, as one rank holds it. */
export interface HeldArray {
  readonly name: string;
  /** Every rank has all of a common array. A rank's own array is inside `perRank`. */
  readonly kind: 'common' | 'own' | 'sharded' | 'distributed';
  readonly dtype: DType;
  /** The cells of a sharded array are numbered from 0, since their place in the whole is not known yet. */
  readonly cells: Stored;
  readonly part?: LocalPart;
}

export interface Encoded {
  readonly common: Graph;
  /** The name of each of its objects. */
  readonly names: readonly string[];
  /** Its roots are the values of the `perRank` fields. */
  readonly own: Graph;
  readonly arrays: readonly HeldArray[];
  /** The user's memory that the arrays lie in. */
  readonly reads: readonly TypedArray[];
}

/** A view, or a buffer that is in the state itself. */
interface Extent {
  readonly id: number;
  readonly view: ArrayBufferView | undefined;
  readonly dtype: DType;
  readonly start: number;
  readonly end: number;
}

const LONGEST_NAME = 200;
/** An Array of at least this many numbers is stored as f64, which is exact and far quicker than JSON. */
const MANY_NUMBERS = 1024;

/** What the graphs of one state share. */
class Arrays {
  readonly all: HeldArray[] = [];
  readonly reads: TypedArray[] = [];
  /** The names that are taken, and how often each has been asked for. */
  private readonly taken = new Map([[METADATA, 1]]);

  /** Returns the name under which the array is stored, which no other has. */
  add(path: string, suffix: string, array: Omit<HeldArray, 'name'>): string {
    const stem = path.toWellFormed() || 'state';
    let name = stem + suffix;
    let uses = this.taken.get(name) ?? 0;
    while (this.taken.has(name)) name = `${stem}~${++uses}${suffix}`;
    this.taken.set(name, 1).set(stem + suffix, Math.max(uses, 1));
    this.all.push({ name, ...array });
    return name;
  }
}

/** A clone of a tensor, a device's buffer or a window would succeed, and hold none of its data. */
function ownsResource(value: object): boolean {
  const { dispose, [Symbol.dispose]: sync, [Symbol.asyncDispose]: async } = value as Record<PropertyKey, unknown>;
  return value instanceof Region || [dispose, sync, async].some((method) => typeof method === 'function');
}

class Encoder {
  readonly names: string[] = [];
  /** The values of the `perRank` fields, with their names. */
  readonly ownValues: [name: string, value: unknown][] = [];
  private readonly objects: Node[] = [];
  private readonly ids = new Map<object, number>();
  private readonly depths: number[] = [];
  private readonly extents = new Map<ArrayBufferLike, Extent[]>();
  /** The object whose members are being visited. */
  private name = '';
  private depth = 0;

  /** `rank` is given for the graph of a rank's own values. */
  constructor(
    private readonly where: string,
    private readonly arrays: Arrays,
    private readonly rank?: number,
  ) {}

  encode(values: readonly (readonly [name: string, value: unknown])[]): Graph {
    const roots = values.map(([name, value]) => this.value(value, name));
    // A Map's iterator also visits the entries that are added meanwhile.
    for (const [object, id] of this.ids) {
      this.name = this.names[id];
      this.depth = this.depths[id];
      try {
        const node = this.node(object, id);
        if (node !== undefined) this.objects[id] = node;
      } catch (cause) {
        if (cause instanceof Error && 'ranks' in cause) throw cause;
        throw this.refusal(this.name, reasonOf(cause), cause);
      }
    }
    const buffers = [...this.extents].flatMap(([buffer, extents]) => this.buffersOf(buffer, extents));
    return { roots, objects: this.objects, buffers };
  }

  private refusal(name: string, why: string, cause?: unknown): Error {
    return invalid(`${this.where}: ${name === '' ? 'the state' : `\`${name}\``} cannot be saved: ${why}`, cause);
  }

  private nameOf(key: string | number): string {
    return (this.name === '' ? String(key) : `${this.name}.${key}`).slice(0, LONGEST_NAME);
  }

  private value(value: unknown, key: string | number): Value {
    if (value === null || typeof value === 'string' || typeof value === 'boolean') return value;
    if (value === undefined) return { undefined: true };
    if (typeof value === 'bigint') return { bigint: String(value) };
    if (Object.is(value, -0)) return { number: '-0' };
    if (typeof value === 'number') return Number.isFinite(value) ? value : { number: String(value) };
    if (typeof value !== 'object') throw this.refusal(this.nameOf(key), `a ${typeof value} cannot be cloned.`);
    if (!this.ids.has(value)) {
      if (this.depth >= MAX_OBJECT_DEPTH) throw new Error(`its objects are nested more than ${MAX_OBJECT_DEPTH} deep.`);
      this.ids.set(value, this.ids.size);
      this.names.push(this.nameOf(key));
      this.depths.push(this.depth + 1);
    }
    return { ref: this.ids.get(value)! };
  }

  private entries(source: object, keys = Object.keys(source)): Entries {
    return keys.map((key) => [key, this.value((source as Record<string, unknown>)[key], key)]);
  }

  private items(values: readonly unknown[]): Value[] {
    return values.map((value, i) => this.value(value, i));
  }

  /** The node of a view or a buffer is made later, once all the views of its buffer are known. */
  private node(object: object, id: number): Node | void {
    if (Array.isArray(object)) return this.array(object);
    if (ArrayBuffer.isView(object)) return this.addExtent(id, object.buffer, object);
    if (object instanceof Marked) return this.marked(object as Marked);
    const part = localPartOf(this.where, object);
    if (part !== undefined) return this.distributed(part);
    if (ownsResource(object))
      throw new Error(`it is ${show(object)}, whose data lies elsewhere. Save a typed array of that data.`);
    const kind = classOf(object);
    switch (kind) {
      case 'ordinary':
        return { type: 'Object', entries: this.entries(object) };
      case 'platform':
        throw new Error(`a ${tagOf(object)} cannot be stored.`);
      case 'Map':
        return { type: kind, entries: this.mapEntries(object as Map<unknown, unknown>) };
      case 'Set':
        return { type: kind, items: this.items([...(object as Set<unknown>)]) };
      case 'Date':
        return { type: kind, value: this.value((object as Date).getTime(), '') };
      case 'RegExp':
        return { type: kind, source: (object as RegExp).source, flags: (object as RegExp).flags };
      case 'ArrayBuffer':
        return this.addExtent(id, object as ArrayBuffer);
      case 'Error':
      case 'DOMException': {
        const keys = ['message', 'stack', 'cause'].filter((key) => key in object);
        return { type: kind, name: String((object as Error).name), entries: this.entries(object, keys) };
      }
      default:
        return { type: 'Boxed', value: this.value(unbox(kind, object), '') };
    }
  }

  private mapEntries(map: Map<unknown, unknown>): Entries<Value> {
    return Array.from(map, ([key, value], i) => [
      this.value(key, `keys.${i}`),
      this.value(value, Object(key) === key ? i : String(key)),
    ]);
  }

  private array(array: readonly unknown[]): Node {
    const { length } = array;
    let isDense = Object.values(array).length === length;
    for (let i = 0; isDense && i < length; i++) isDense = i in array;
    if (!isDense) return { type: 'SparseArray', length, entries: this.entries(array) };
    if (length < MANY_NUMBERS || array.some((item) => typeof item !== 'number'))
      return { type: 'Array', items: this.items(array) };
    const copy = new Float64Array(array as number[]);
    return { type: 'Numbers', array: this.addWhole(this.name, 'f64', copy.buffer, 0, copy.byteLength) };
  }

  private checkCommon(what: string): void {
    if (this.rank !== undefined) throw new Error(`${what} cannot be inside perRank().`);
  }

  private marked({ kind, value }: Marked): Node {
    this.checkCommon(`${kind}()`);
    const { name, arrays } = this;
    if (kind === 'perRank') return { type: 'PerRank', name, index: this.ownValues.push([name, value]) - 1 };
    const view = value as TypedArray;
    const dtype = typeOfArray(this.where, name, view, undefined).name;
    const cells = packed(rangeOf(0, view.length), widthOf(dtype), view);
    arrays.reads.push(view);
    return { type: 'Sharded', class: nameOfView(view), array: arrays.add(name, '', { kind, dtype, cells }) };
  }

  private distributed(part: LocalPart): Node {
    this.checkCommon('a grid or a distributed array');
    const { name, arrays } = this;
    arrays.reads.push(part.array);
    const array = arrays.add(name, '', { kind: 'distributed', dtype: part.dtype, cells: storedOf(part), part });
    return { type: 'Distributed', array };
  }

  private addExtent(id: number, buffer: ArrayBufferLike, view?: ArrayBufferView): void {
    checkView(view ?? new DataView(buffer));
    const start = view?.byteOffset ?? 0;
    const end = start + (view ?? buffer).byteLength;
    const array = isTypedArray(view) ? view : new Uint8Array(buffer, start, end - start);
    const dtype = typeOfArray(this.where, this.name, array, undefined).name;
    this.arrays.reads.push(array);
    if (!this.extents.has(buffer)) this.extents.set(buffer, []);
    this.extents.get(buffer)!.push({ id, view, dtype, start, end });
  }

  private addWhole(name: string, dtype: DType, buffer: ArrayBufferLike, start: number, end: number): string {
    const width = widthOf(dtype);
    const cells = packed(rangeOf(0, (end - start) / width), width, { buffer, byteOffset: start });
    const isOwn = this.rank !== undefined;
    return this.arrays.add(name, isOwn ? `@${this.rank}` : '', { kind: isOwn ? 'own' : 'common', dtype, cells });
  }

  /** Groups the views of one buffer into those that overlap or touch, which will be loaded into one buffer again. */
  private buffersOf(buffer: ArrayBufferLike, extents: Extent[]): StoredBuffer[] {
    const groups: Extent[][] = [];
    let end = -1;
    extents.sort((a, b) => a.start - b.start || b.end - a.end || widthOf(b.dtype) - widthOf(a.dtype));
    for (const extent of extents) {
      // In a heap, arrays that only touch are neighbours by chance.
      if (extent.start > end || (extent.start === end && isHeap(buffer))) groups.push([]);
      groups.at(-1)!.push(extent);
      end = Math.max(end, extent.end);
    }
    return groups.map((group) => this.bufferOf(buffer, group));
  }

  /**
   * Stores each byte once. A view that overlaps no earlier one is an array of its own, so that other programs find it
   * by its name. Of any other view only the bytes beyond the earlier ones are stored.
   */
  private bufferOf(buffer: ArrayBufferLike, group: readonly Extent[]): StoredBuffer {
    const alignment = group.reduce((most, { dtype }) => Math.max(most, widthOf(dtype)), 1);
    let covered = group[0].start;
    const origin = covered - (covered % alignment);
    const arrays: [string, number][] = [];
    let anchor = { array: '', start: 0 };
    for (const { id, view, dtype, start, end } of group) {
      if (start === covered) {
        anchor = { array: this.addWhole(this.names[id], dtype, buffer, start, end), start };
        arrays.push([anchor.array, start - origin]);
      } else if (end > covered)
        arrays.push([this.addWhole(`${this.names[id]}.rest`, 'u8', buffer, covered, end), covered - origin]);
      covered = Math.max(covered, end);
      const { array } = anchor;
      this.objects[id] =
        view === undefined
          ? { type: 'ArrayBuffer', array }
          : { type: 'View', class: nameOfView(view), array, offset: start - anchor.start, bytes: end - start };
    }
    return { bytes: covered - origin, arrays };
  }
}

export function encode(where: string, state: unknown, rank: number): Encoded {
  const arrays = new Arrays();
  const encoder = new Encoder(where, arrays);
  const common = encoder.encode([['', state]]);
  const own = new Encoder(where, arrays, rank).encode(encoder.ownValues);
  return { common, names: encoder.names, own, arrays: arrays.all, reads: arrays.reads };
}
