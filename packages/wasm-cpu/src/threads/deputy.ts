/**
 * Background progress. A rank that has begun long work on the heap offers it to its deputy, a thread that it starts on
 * first need. The deputy looks at the offers every few milliseconds and takes up only one that its rank has not touched
 * since the last look, so while ranks simply wait it neither works nor is woken.
 */
import type { Heap } from '../heap/heap.js';
import { zero } from '../heap/pages.js';
import { SPARE_BYTES, type Board } from './board.js';
import type { Task } from './zero-copy.js';

/** The words that a rank and its deputy share: the deputy's state, and an entry for each offer. */
export const Desk = { STATE: 0, FIRST_ENTRY: 16, WORDS: 1024 } as const;
export const State = { LOOKING: 0, PARKED: 1, DISMISSED: 2 } as const;
/** `BEAT` changes whenever the rank itself works on the offer. */
export const Entry = { STATUS: 0, BEAT: 1, ORDERS: 2, LENGTH_AND_PARITY: 3, WORDS: 4 } as const;
export const Status = { FREE: 0, OFFERED: 1, TAKEN: 2, SPENT: 3 } as const;

/** What a deputy starts with. */
export interface Post {
  readonly module: WebAssembly.Module;
  readonly memory: WebAssembly.Memory;
  readonly directory: number;
  readonly rank: number;
  readonly size: number;
  readonly desk: number;
}

/** What it needs for one offer, which lies as JSON in the rank's seat. */
export interface Orders {
  readonly task: Task;
  readonly rank: number;
  readonly members: readonly number[];
  readonly seats: readonly number[];
}

export class Deputy {
  private desk: Int32Array | undefined;
  private readonly written = new WeakMap<Board, { readonly task: Task; readonly length: number }>();

  constructor(
    private readonly heap: Heap,
    private readonly start: (desk: number) => void,
  ) {}

  /** Returns the offer's entry, or nothing if so many communicators are at work that there is none free. */
  offer(board: Board, task: Task, parity: number): number | undefined {
    const desk = (this.desk ??= this.hire());
    let entry: number = Desk.FIRST_ENTRY;
    while (entry < Desk.WORDS && desk[entry + Entry.STATUS] !== Status.FREE) entry += Entry.WORDS;
    if (entry === Desk.WORDS) return undefined;
    this.beat(entry);
    desk[entry + Entry.ORDERS] = board.spareAt;
    desk[entry + Entry.LENGTH_AND_PARITY] = 2 * this.write(board, task) + parity;
    Atomics.store(desk, entry + Entry.STATUS, Status.OFFERED);
    if (Atomics.compareExchange(desk, Desk.STATE, State.PARKED, State.LOOKING) === State.PARKED)
      Atomics.notify(desk, Desk.STATE);
    return entry;
  }

  /** It stays odd, as zero marks an entry that has never been used. */
  beat(entry: number): void {
    this.desk![entry + Entry.BEAT] = (this.desk![entry + Entry.BEAT] + 2) | 1;
  }

  /** Returns false while the deputy is at work on it. It wakes the rank when it stops. */
  withdraw(entry: number): boolean {
    const desk = this.desk!;
    if (Atomics.compareExchange(desk, entry + Entry.STATUS, Status.OFFERED, Status.FREE) === Status.TAKEN) return false;
    desk[entry + Entry.STATUS] = Status.FREE;
    return true;
  }

  dismiss(): void {
    if (this.desk === undefined) return;
    Atomics.store(this.desk, Desk.STATE, State.DISMISSED);
    Atomics.notify(this.desk, Desk.STATE);
  }

  private hire(): Int32Array {
    const address = this.heap.arena.take(4 * Desk.WORDS);
    zero(this.heap.buffer, address, 4 * Desk.WORDS);
    this.start(address);
    return new Int32Array(this.heap.buffer, address, Desk.WORDS);
  }

  /** Returns the orders' length. A repeated call finds them in place. */
  private write(board: Board, task: Task): number {
    const before = this.written.get(board);
    if (before?.task === task) return before.length;
    const { collective, type, count, root, kernel } = task;
    const { rank, members } = board;
    const seats = Array.from(board.seats, (seat) => 4 * seat);
    const orders: Orders = {
      task: { collective, type: { name: type.name, bytes: type.bytes }, count, root, kernel },
      rank,
      members,
      seats,
    };
    const bytes = new TextEncoder().encode(JSON.stringify(orders));
    this.heap.view(board.spareAt, SPARE_BYTES).set(bytes);
    this.written.set(board, { task, length: bytes.length });
    return bytes.length;
  }
}
