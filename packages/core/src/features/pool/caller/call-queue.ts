/** Calls that wait for a rank, in the order in which they were made. Among threads, the oldest are also in shared memory. */
import { NO_EPOCH } from '../protocol.js';
import { LONGEST_RECORD, QueueWriter } from '../shared-memory/queue.js';
import type { PoolCall } from './call.js';

/** A link of a doubly linked list, so that a cancelled call leaves at once from wherever it is. */
export class Entry {
  previous: Entry | undefined = undefined;
  next: Entry | undefined = undefined;
  isWaiting = true;
  /** Its number in the shared queue, while it is published. */
  sequence: number | undefined = undefined;

  constructor(
    readonly call: PoolCall,
    readonly queue: CallQueue,
    public epoch: number,
  ) {}
}

export interface QueueEvents {
  /** A rank has claimed a published call, which has now left the queue. */
  claimed(entry: Entry, rank: number): void;
  /** A call that was about to start is due to be cancelled. It must be withdrawn. */
  due(call: PoolCall): void;
}

/** Whether a rank that claims this call finds all of it in the shared queue. */
export function isInline({ record }: PoolCall): boolean {
  return record!.attached === undefined && record!.bytes.length <= LONGEST_RECORD;
}

export class CallQueue {
  /** It includes the calls that ranks have claimed since the last `collect`. */
  size = 0;
  callsToAll = 0;
  readonly shared: QueueWriter<Entry> | undefined;
  private first: Entry | undefined;
  private last: Entry | undefined;
  private firstUnpublished: Entry | undefined;

  constructor(
    isShared: boolean,
    private readonly events: QueueEvents,
  ) {
    this.shared = isShared ? new QueueWriter() : undefined;
  }

  push(call: PoolCall, epoch = NO_EPOCH): Entry {
    const entry = new Entry(call, this, epoch);
    entry.previous = this.last;
    if (this.last === undefined) this.first = entry;
    else this.last.next = entry;
    this.last = entry;
    this.firstUnpublished ??= entry;
    this.size++;
    if (epoch !== NO_EPOCH) this.callsToAll++;
    return entry;
  }

  private remove(entry: Entry): void {
    const { previous, next } = entry;
    if (previous === undefined) this.first = next;
    else previous.next = next;
    if (next === undefined) this.last = previous;
    else next.previous = previous;
    if (this.firstUnpublished === entry) this.firstUnpublished = next;
    entry.previous = undefined;
    entry.next = undefined;
    entry.isWaiting = false;
    this.size--;
    if (entry.epoch !== NO_EPOCH) this.callsToAll--;
  }

  /** Removes and returns the oldest call that may still start, in a queue that is not shared. */
  take(now: number): Entry | undefined {
    while (this.first?.call.isDue(now)) this.events.due(this.first.call);
    const entry = this.first;
    if (entry !== undefined) this.remove(entry);
    return entry;
  }

  /** Afterwards no rank can take the call from this queue. If one has just claimed it, that is reported first. */
  withdraw(entry: Entry): void {
    if (!entry.isWaiting) return;
    if (entry.sequence === undefined || this.shared!.withdraw(entry.sequence)) this.remove(entry);
    else this.collect();
  }

  private readonly claimed = (entry: Entry, rank: number): void => {
    this.remove(entry);
    this.events.claimed(entry, rank);
  };

  /** Reports the calls that ranks have claimed. */
  collect(): void {
    this.shared?.collect(this.claimed);
  }

  /** Collects, and then lets ranks claim as many calls as the shared queue has room for. */
  publish(now: number): void {
    if (this.shared === undefined) return;
    this.collect();
    while (this.firstUnpublished !== undefined) {
      const entry = this.firstUnpublished;
      const { call } = entry;
      if (call.isDue(now)) {
        this.events.due(call);
        continue;
      }
      entry.sequence = this.shared.publish(
        entry,
        call.id,
        entry.epoch,
        isInline(call) ? call.record!.bytes : undefined,
      );
      if (entry.sequence === undefined) return;
      this.firstUnpublished = entry.next;
    }
  }

  /** Takes the published calls back, so that they wait here again. It starts with the last, which keeps claims in order. */
  unpublish(): void {
    for (let entry = this.last; entry !== undefined; entry = entry.previous) {
      if (entry.sequence !== undefined && !this.shared!.withdraw(entry.sequence)) break;
      entry.sequence = undefined;
    }
    this.collect();
    this.firstUnpublished = this.first;
  }

  *calls(): Iterable<PoolCall> {
    for (let entry = this.first; entry !== undefined; entry = entry.next) yield entry.call;
  }
}
