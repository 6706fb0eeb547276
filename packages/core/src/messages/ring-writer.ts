/** The cells that wait for room in this rank's outgoing rings. Each ring takes its cells in order. */
import type { Context } from '../runtime/context.js';

/** Cells to send. */
export interface Outgoing {
  /**
   * Sends as many cells as there is room for. It returns `working` if it sent some but not all, and `full` if it sent
   * none.
   */
  push(): 'done' | 'working' | 'full';
  /** Called once all the cells are sent. */
  sent(): void;
  /** Whether the receiver has a pending operation that waits for these cells, and so is already emptying the ring. */
  readonly isAwaited: boolean;
}

interface Backlog {
  first: Entry | undefined;
  last: Entry;
}

interface Entry {
  readonly outgoing: Outgoing;
  next: Entry | undefined;
}

export class RingWriter {
  private readonly backlogs = new Map<number, Backlog>();
  /** The ranks that have been asked to empty their rings, and have not answered yet. */
  private readonly asked = new Set<number>();

  constructor(private readonly context: Context) {
    // The router has emptied the ring by the time that it hands over a control note.
    context.notes.onControl('full', (from) => context.notes.tell([from], { type: 'emptied' }));
    context.notes.onControl('emptied', (from) => this.asked.delete(from));
  }

  get isIdle(): boolean {
    return this.backlogs.size === 0;
  }

  /** Whether no cell waits for the ring to `to`, so that a new one may go straight in. */
  isClear(to: number): boolean {
    return this.backlogs.size === 0 || !this.backlogs.has(to);
  }

  add(to: number, outgoing: Outgoing): void {
    const entry: Entry = { outgoing, next: undefined };
    const backlog = this.backlogs.get(to);
    if (backlog !== undefined) {
      backlog.last.next = entry;
      backlog.last = entry;
      return;
    }
    const fresh = { first: entry, last: entry };
    this.backlogs.set(to, fresh);
    this.flushTo(to, fresh);
  }

  /** Returns whether anything moved. */
  flush(): boolean {
    if (this.backlogs.size === 0) return false;
    let moved = false;
    for (const [to, backlog] of this.backlogs) if (this.flushTo(to, backlog)) moved = true;
    return moved;
  }

  private flushTo(to: number, backlog: Backlog): boolean {
    for (let moved = false; ; moved = true) {
      if (backlog.first === undefined) return moved;
      const { outgoing, next } = backlog.first;
      const state = outgoing.push();
      if (state === 'full' && !outgoing.isAwaited) this.askForRoom(to);
      if (state !== 'done') return moved || state === 'working';
      backlog.first = next;
      if (next === undefined) this.backlogs.delete(to);
      outgoing.sent();
    }
  }

  /**
   * Asks the receiver to empty its ring. It polls its rings only while it has a message pending, but always reads
   * notes.
   */
  private askForRoom(to: number): void {
    if (to === this.context.rank || this.asked.has(to)) return;
    this.asked.add(to);
    this.context.notes.tell([to], { type: 'full' });
  }

  stop(): void {
    for (const backlog of this.backlogs.values()) backlog.first = undefined;
    this.backlogs.clear();
  }
}
