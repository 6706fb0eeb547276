/** Makes a state from an index, with arrays that are still empty, and lists the cells that must be read into them. */
import type { TypedArray } from '@tutti/core';
import { ERRORS, TYPES, viewNamed } from '@tutti/core/checkpointing';
import { countOf, packed, rangeOf, storedOf, sum, wholeOf, widthOf, type Box, type Stored } from '../cells.js';
import { Problem } from '../problem.js';
import type { Target } from '../targets.js';
import { refOf, type Entries, type Graph, type Node, type StoredBuffer, type Value } from './graph.js';
import type { Index, StoredArray } from './index-file.js';

/** Cells of an array that this rank needs, and where they go. */
export interface Need {
  readonly array: StoredArray;
  readonly cells: Stored;
  /** The memory was made for this load. The program's own is written only with bytes that have been checked. */
  readonly isNew: boolean;
}

export interface Wishes {
  readonly rank: number;
  readonly size: number;
  readonly targets: readonly Target[];
  /** The length of each `sharded` target on every rank, by its name. */
  readonly shardLengths: ReadonlyMap<string, readonly number[]>;
  readonly omit: readonly string[];
}

const misfit = (message: string): Problem => new Problem(message, undefined, 'ERR_INVALID_ARGUMENT');
const textOf = (dtype: string, shape: readonly number[]): string => `${dtype} x [${shape.join(', ')}]`;

function primitiveOf(value: Value): unknown {
  if (typeof value !== 'object' || value === null) return value;
  return 'number' in value ? Number(value.number) : 'bigint' in value ? BigInt(value.bigint) : undefined;
}

function memberOf(node: Node | undefined, key: unknown): Value | undefined {
  if (node?.type === 'Array') return node.items[Number(key)];
  if (node === undefined || !('entries' in node)) return undefined;
  return (node.entries as Entries<Value>).find(([stored]) => primitiveOf(stored) === key)?.[1];
}

export class Decoder {
  readonly needs: Need[] = [];
  private readonly arrays: Map<string, StoredArray>;
  private readonly bufferOfArray = new Map<string, { stored: StoredBuffer; offset: number }>();
  private readonly buffers = new Map<StoredBuffer, ArrayBuffer>();
  private readonly made = new Map<Node, unknown>();
  /** Members are added to their objects from this list, and not by recursion. */
  private readonly unfilled: (() => void)[] = [];
  private readonly afterReading: (() => void)[] = [];
  private readonly state: unknown;

  constructor(
    private readonly index: Index,
    private readonly wishes: Wishes,
  ) {
    this.arrays = new Map(index.arrays.map((array) => [array.name, array]));
    for (const stored of [...index.state.buffers, ...(index.perRank.at(wishes.rank)?.buffers ?? [])])
      for (const [name, offset] of stored.arrays) this.bufferOfArray.set(name, { stored, offset });
    for (const target of wishes.targets) this.addTarget(target);
    this.state = this.value(index.state, index.state.roots[0]);
    for (const fill of this.unfilled) fill();
  }

  /** Returns the state. Call it once the needs have been met. */
  finish(): unknown {
    for (const step of this.afterReading) step();
    return this.state;
  }

  /** Follows a `perRank` field to this rank's value. */
  private follow(graph: Graph, value: Value | undefined): { graph: Graph; value: Value | undefined; node?: Node } {
    const id = refOf(value);
    const node = id === undefined ? undefined : graph.objects[id];
    if (node?.type !== 'PerRank') return { graph, value, node };
    const { perRank } = this.index;
    const { rank, size } = this.wishes;
    if (perRank.length === size) return this.follow(perRank[rank], perRank[rank].roots[node.index]);
    throw new Problem(
      `\`${node.name}\` was saved by perRank() on ${perRank.length} ranks, and cannot be loaded on ${size}. ` +
        'Use as many ranks, or leave the field out with the option `omit`.',
    );
  }

  private addTarget(target: Target): void {
    const { name, path, dtype } = target;
    const root = this.follow(this.index.state, this.index.state.roots[0]);
    const { node } = path.reduce<typeof root>((at, key) => this.follow(at.graph, memberOf(at.node, key)), root);
    if (node === undefined || !('array' in node) || node.type === 'ArrayBuffer' || node.type === 'Numbers')
      throw misfit(`\`into\` has \`${name}\`, but the checkpoint has no typed array of that name.`);
    const array = this.arrays.get(node.array)!;
    const isWholeArray =
      node.type !== 'View' || (node.offset === 0 && node.bytes === countOf(array) * widthOf(array.dtype));
    if (!isWholeArray)
      throw misfit(
        `\`${name}\` was saved as a view of \`${array.name}\`, and cannot be loaded by itself. Leave it out of \`into\`.`,
      );
    const { box, wholeShape } = this.placeOf(target, array);
    if (textOf(dtype, wholeShape) !== textOf(array.dtype, array.shape))
      throw misfit(
        `\`${name}\` was saved as ${textOf(array.dtype, array.shape)}, but \`into\` has ${textOf(dtype, wholeShape)}.`,
      );
    const cells = target.part === undefined ? packed(box, widthOf(dtype), target.array) : storedOf(target.part);
    this.needs.push({ array, cells, isNew: false });
    this.made.set(node, target.value);
  }

  private placeOf(
    { name, part, isSharded, array }: Target,
    stored: StoredArray,
  ): { box: Box; wholeShape: readonly number[] } {
    if (part !== undefined) return { box: part, wholeShape: part.wholeShape };
    if (!isSharded)
      return {
        box: wholeOf(stored.shape),
        wholeShape: array.length === countOf(stored) ? stored.shape : [array.length],
      };
    const lengths = this.wishes.shardLengths.get(name)!;
    return { box: rangeOf(sum(lengths.slice(0, this.wishes.rank)), array.length), wholeShape: [sum(lengths)] };
  }

  private value(from: Graph, given: Value): unknown {
    const { graph, value, node } = this.follow(from, given);
    if (node === undefined) return primitiveOf(value!);
    if (!this.made.has(node)) this.made.set(node, this.make(graph, node));
    return this.made.get(node);
  }

  /** Returns `object`, whose members `fill` adds later. */
  private later<T>(object: T, fill: (object: T) => void): T {
    this.unfilled.push(() => fill(object));
    return object;
  }

  /** An assignment would set the prototype by `__proto__`. */
  private withFields<T extends object>(object: T, graph: Graph, entries: Entries, enumerable = true): T {
    return this.later(object, () => {
      for (const [key, value] of entries)
        Object.defineProperty(object, key, {
          value: this.value(graph, value),
          enumerable,
          writable: true,
          configurable: true,
        });
    });
  }

  private make(graph: Graph, node: Node): unknown {
    const valueOf = (value: Value): unknown => this.value(graph, value);
    switch (node.type) {
      case 'Object': {
        const omit = node === this.index.state.objects[0] ? this.wishes.omit : [];
        return this.withFields(
          {},
          graph,
          node.entries.filter(([key]) => !omit.includes(key)),
        );
      }
      case 'SparseArray':
        return this.withFields(new Array<unknown>(node.length), graph, node.entries);
      case 'Array':
        return this.later<unknown[]>([], (array) => node.items.forEach((item) => array.push(valueOf(item))));
      case 'Set':
        return this.later(new Set(), (set) => node.items.forEach((item) => set.add(valueOf(item))));
      case 'Map':
        return this.later(new Map(), (map) =>
          node.entries.forEach(([key, value]) => map.set(valueOf(key), valueOf(value))),
        );
      case 'Date':
        return new Date(primitiveOf(node.value) as number);
      case 'Boxed':
        return Object(primitiveOf(node.value));
      case 'RegExp':
        return new RegExp(node.source, node.flags);
      case 'Error':
        return this.withFields(
          new (Object.hasOwn(ERRORS, node.name) ? ERRORS[node.name] : Error)(),
          graph,
          node.entries,
          false,
        );
      case 'DOMException':
        return this.withFields(new DOMException('', node.name), graph, node.entries, false);
      case 'ArrayBuffer':
        return this.bufferOf(node.array).buffer;
      case 'View': {
        const { buffer, offset } = this.bufferOf(node.array);
        return viewNamed(node.class, buffer, offset + node.offset, node.bytes);
      }
      case 'Numbers':
        return this.numbers(this.arrays.get(node.array)!);
      case 'Sharded':
        return viewNamed(node.class, this.shard(this.arrays.get(node.array)!).buffer, 0);
      case 'Distributed': {
        const { name, dtype, shape } = this.arrays.get(node.array)!;
        throw misfit(
          `\`${name}\` was saved from a grid or a distributed array of ${textOf(dtype, shape)}. ` +
            'Pass one to load it into, as the third argument, or leave the field out with the option `omit`.',
        );
      }
      default:
        throw new Problem(`the index has an object of the unknown type ${node.type}.`);
    }
  }

  private bufferOf(name: string): { buffer: ArrayBuffer; offset: number } {
    const { stored, offset } = this.bufferOfArray.get(name)!;
    if (!this.buffers.has(stored)) {
      const buffer = new ArrayBuffer(stored.bytes);
      this.buffers.set(stored, buffer);
      for (const [member, byteOffset] of stored.arrays) {
        const array = this.arrays.get(member)!;
        this.needs.push({
          array,
          cells: packed(wholeOf(array.shape), widthOf(array.dtype), { buffer, byteOffset }),
          isNew: true,
        });
      }
    }
    return { buffer: this.buffers.get(stored)!, offset };
  }

  private newArray(array: StoredArray, box: Box): TypedArray {
    const made = new TYPES[array.dtype].Array(countOf(box));
    this.needs.push({ array, cells: packed(box, widthOf(array.dtype), made), isNew: true });
    return made;
  }

  private numbers(array: StoredArray): number[] {
    const [doubles, numbers] = [this.newArray(array, wholeOf(array.shape)) as Float64Array, [] as number[]];
    this.afterReading.push(() => doubles.forEach((number) => numbers.push(number)));
    return numbers;
  }

  /** On as many ranks as saved it, a rank gets its own part back. Otherwise the blocks are those of a distributed array. */
  private shard(array: StoredArray): TypedArray {
    const { rank, size } = this.wishes;
    if (array.parts.length === size) return this.newArray(array, array.parts[rank]);
    const [length] = array.shape;
    const block = Math.ceil(length / size);
    const start = Math.min(rank * block, length);
    return this.newArray(array, rangeOf(start, Math.min(block, length - start)));
  }
}
