/** A list of records in the heap. The progress thread may work on it whenever it is neither empty nor locked. */
import type { Heap } from '../heap/heap.js';
import type { Kind, ProgressThread } from '../shared/progress-thread.js';
import { NEXT } from './records.js';

interface Node<Key> {
  readonly key: Key;
  /** The index of the record's first word in the heap. */
  readonly at: number;
  readonly bytes: number;
  before: Node<Key> | undefined;
  after: Node<Key> | undefined;
}

export class RecordList<Key> {
  size = 0;
  /** The bytes of all its records. */
  bytes = 0;
  private readonly nodes = new Map<Key, Node<Key>>();
  private head: Node<Key> | undefined = undefined;
  private tail: Node<Key> | undefined = undefined;
  private entry: number | undefined = undefined;
  private locks = 0;
  private hasGrown = false;

  constructor(
    protected readonly heap: Heap,
    private readonly thread: ProgressThread,
    private readonly kind: Kind,
    private readonly seat: number,
  ) {}

  get first(): Key | undefined {
    return this.head?.key;
  }

  lock(): void {
    if (this.locks++ === 0 && this.entry !== undefined) this.thread.withdraw(this.entry);
  }

  unlock(): void {
    if (--this.locks > 0) return;
    const { thread, head } = this;
    if (head === undefined) {
      if (this.entry !== undefined) thread.release(this.entry);
      this.entry = undefined;
      return;
    }
    this.entry ??= thread.reserve(this.kind, this.seat);
    if (this.entry !== undefined) thread.publish(this.entry, 4 * head.at, this.hasGrown);
    this.hasGrown = false;
  }

  /** Adds a record. `write` gets the index of the record's first word, and fills in all the words after that one. */
  protected append(key: Key, bytes: number, write: (at: number) => void): void {
    const { words, arena } = this.heap;
    const at = arena.take(bytes) / 4;
    words[at + NEXT] = 0;
    write(at);
    this.lock();
    const node: Node<Key> = { key, at, bytes, before: this.tail, after: undefined };
    this.join(this.tail, node);
    this.tail = node;
    this.nodes.set(key, node);
    this.size++;
    this.bytes += bytes;
    this.hasGrown = true;
    this.unlock();
  }

  /** The index of a record's first word. */
  protected find(key: Key): number | undefined {
    return this.size === 0 ? undefined : this.nodes.get(key)?.at;
  }

  /** Removes a record. The caller must hold the list's lock. */
  remove(key: Key): void {
    const node = this.nodes.get(key);
    if (node === undefined) return;
    this.join(node.before, node.after);
    this.nodes.delete(key);
    this.size--;
    this.bytes -= node.bytes;
    this.heap.arena.give(4 * node.at, node.bytes);
  }

  /** Once this returns, the progress thread has left the seat and every buffer that the records name. */
  clear(): void {
    this.lock();
    for (const key of this.nodes.keys()) this.remove(key);
    this.unlock();
  }

  private join(before: Node<Key> | undefined, after: Node<Key> | undefined): void {
    if (after === undefined) this.tail = before;
    else after.before = before;
    if (before === undefined) {
      this.head = after;
      return;
    }
    before.after = after;
    this.heap.words[before.at + NEXT] = after === undefined ? 0 : 4 * after.at;
  }
}
