/** Receives that wait for their messages, or messages that wait for their receives. The oldest match wins. */

export const ANY = -1;

export interface Matchable {
  /** A receive may have `ANY` for either. */
  readonly from: number;
  readonly tag: number;
  /** Its place in the order of its queue, or 0 while it is in none. */
  place: number;
}

/** A scan of so few costs less than an index. */
const SCANNED = 16;

const keyOf = (from: number, tag: number): number => (from + 1) * 2 ** 32 + tag;

const matches = (item: Matchable, from: number, tag: number): boolean =>
  (item.from === from || item.from === ANY || from === ANY) && (item.tag === tag || item.tag === ANY || tag === ANY);

/** Items that have left stay in their lists until they come to the front, or outnumber the rest. */
class List<T extends Matchable> {
  readonly items: T[] = [];
  private first = 0;

  oldest(): T | undefined {
    while (this.first < this.items.length && this.items[this.first].place === 0) this.first++;
    return this.items[this.first];
  }
}

/** A search takes constant time, however many items wait and in whatever order they are asked for. */
export class MatchQueue<T extends Matchable> {
  size = 0;
  private items: T[] = [];
  private index: Map<number, List<T>> | undefined = undefined;
  private places = 0;

  /** Either the items have wildcards, or the searches do. */
  constructor(private readonly itemsAreWild: boolean) {}

  add(item: T): void {
    item.place = ++this.places;
    this.size++;
    this.items.push(item);
    if (this.index !== undefined) this.file(this.index, item);
  }

  find(from: number, tag: number): T | undefined {
    const { items } = this;
    if (items.length > SCANNED) return this.lookUp(from, tag);
    for (let i = 0; i < items.length; i++) if (items[i].place !== 0 && matches(items[i], from, tag)) return items[i];
    return undefined;
  }

  remove(item: T): void {
    if (item.place === 0) return;
    item.place = 0;
    if (--this.size === 0 && this.items.length === 1) this.items.pop();
    else if (2 * this.size < this.items.length) this.compact();
  }

  /** In their order. */
  all(): T[] {
    return this.items.filter((item) => item.place !== 0);
  }

  removeAll(): T[] {
    const items = this.all();
    for (const item of items) this.remove(item);
    return items;
  }

  private compact(): void {
    this.items = this.all();
    this.index = undefined;
  }

  private file(index: Map<number, List<T>>, item: T): void {
    for (const key of this.itemsAreWild ? [keyOf(item.from, item.tag)] : keysMatching(item.from, item.tag)) {
      let list = index.get(key);
      if (list === undefined) index.set(key, (list = new List()));
      list.items.push(item);
    }
  }

  private lookUp(from: number, tag: number): T | undefined {
    if (this.index === undefined) {
      this.index = new Map();
      for (const item of this.all()) this.file(this.index, item);
    }
    let oldest: T | undefined;
    for (const key of this.itemsAreWild ? keysMatching(from, tag) : [keyOf(from, tag)]) {
      const item = this.index.get(key)?.oldest();
      if (item !== undefined && (oldest === undefined || item.place < oldest.place)) oldest = item;
    }
    return oldest;
  }
}

/** Those of the receives that a message would match. */
function keysMatching(from: number, tag: number): number[] {
  return [keyOf(from, tag), keyOf(from, ANY), keyOf(ANY, tag), keyOf(ANY, ANY)];
}
