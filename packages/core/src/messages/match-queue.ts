/** Receives that wait for their messages, or messages that wait for their receives. The oldest match wins. */

export const ANY = -1;

export interface Matchable {
  /** A receive may have `ANY` for `from`, for `tag` or for both. */
  readonly from: number;
  readonly tag: number;
  /** Its position in the order of its queue, or 0 while it is in none. */
  position: number;
}

/** Up to this many items are searched by a scan, which costs less than an index. */
const SCANNED = 64;

const matches = (item: Matchable, from: number, tag: number): boolean =>
  (item.from === from || item.from === ANY || from === ANY) && (item.tag === tag || item.tag === ANY || tag === ANY);

/**
 * A list with lazy removal: a removed item stays until it comes to the front, or until such items outnumber the rest.
 */
class List<T extends Matchable> {
  private first = 0;

  constructor(readonly items: T[]) {}

  oldest(): T | undefined {
    while (this.first < this.items.length && this.items[this.first].position === 0) this.first++;
    return this.items[this.first];
  }

  /** Empties a list that holds one item, without allocating a new list. */
  clear(): void {
    this.items.pop();
    this.first = 0;
  }
}

/** Items by sender and tag. With `anyFrom` or `anyTag` that key is ignored, to serve searches with a wildcard there. */
class Index<T extends Matchable> {
  private readonly lists = new Map<number, Map<number, List<T>>>();

  constructor(
    readonly anyFrom: boolean,
    readonly anyTag: boolean,
  ) {}

  add(item: T): void {
    const from = this.anyFrom ? ANY : item.from;
    const tag = this.anyTag ? ANY : item.tag;
    let byTag = this.lists.get(from);
    if (byTag === undefined) {
      byTag = new Map();
      this.lists.set(from, byTag);
    }
    const list = byTag.get(tag);
    if (list === undefined) byTag.set(tag, new List([item]));
    else list.items.push(item);
  }

  oldest(from: number, tag: number): T | undefined {
    return this.lists.get(from)?.get(tag)?.oldest();
  }
}

const older = <T extends Matchable>(a: T | undefined, b: T | undefined): T | undefined =>
  a === undefined || (b !== undefined && b.position < a.position) ? b : a;

/** A search takes constant time, however many items wait and in whatever order they are asked for. */
export class MatchQueue<T extends Matchable> {
  size = 0;
  private list = new List<T>([]);
  /** Each index is made by the first search that needs it. */
  private indexes: Index<T>[] | undefined = undefined;
  private lastPosition = 0;

  /** Wildcards are either in the items, which are then receives, or in the searches. */
  constructor(private readonly itemsAreWild: boolean) {}

  add(item: T): void {
    item.position = ++this.lastPosition;
    this.size++;
    this.list.items.push(item);
    if (this.indexes !== undefined) for (const index of this.indexes) index.add(item);
  }

  find(from: number, tag: number): T | undefined {
    const { items } = this.list;
    if (items.length > SCANNED) return this.lookUp(from, tag);
    for (let i = 0; i < items.length; i++) if (items[i].position !== 0 && matches(items[i], from, tag)) return items[i];
    return undefined;
  }

  remove(item: T): void {
    if (item.position === 0) return;
    item.position = 0;
    const { length } = this.list.items;
    if (--this.size === 0 && length === 1) this.list.clear();
    else if (2 * this.size < length) this.compact();
  }

  /** Returns the items, oldest first. */
  all(): T[] {
    return this.list.items.filter((item) => item.position !== 0);
  }

  removeAll(): T[] {
    const items = this.all();
    for (const item of items) this.remove(item);
    return items;
  }

  private compact(): void {
    this.list = new List(this.all());
    this.indexes = undefined;
  }

  private indexFor(anyFrom: boolean, anyTag: boolean): Index<T> {
    const known = this.indexes?.find((index) => index.anyFrom === anyFrom && index.anyTag === anyTag);
    if (known !== undefined) return known;
    const index = new Index<T>(anyFrom, anyTag);
    for (const item of this.all()) index.add(item);
    this.indexes ??= [];
    this.indexes.push(index);
    return index;
  }

  private lookUp(from: number, tag: number): T | undefined {
    const first = this.list.oldest();
    if (first === undefined || matches(first, from, tag)) return first;
    if (!this.itemsAreWild) return this.indexFor(from === ANY, tag === ANY).oldest(from, tag);
    const index = this.indexFor(false, false);
    return older(
      older(index.oldest(from, tag), index.oldest(from, ANY)),
      older(index.oldest(ANY, tag), index.oldest(ANY, ANY)),
    );
  }
}
