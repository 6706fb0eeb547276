/** A rank's operations as Chrome trace events: one track for each communicator's collectives, and spans for messages. */
import { platform } from '#platform';
import { messageOf } from '../wording.js';
import { Call } from './call.js';
import type { Context } from './context.js';
import type { Operation } from './operation.js';

export interface TraceFile {
  /**
   * Adds Chrome trace events, given as JSON texts. The `pending` ones stay only until the next call, which replaces them.
   * The file is whole after every call.
   */
  append(events: readonly string[], pending: readonly string[]): void;
}

/**
 * A rank that is killed loses at most `BATCH` events, or those of the last `FLUSH_MS` if its event loop was turning.
 */
const BATCH = 1024;
const FLUSH_MS = 100;
/** Pending operations are written again at every flush, so only the oldest of each communicator's are. */
const MOST_PENDING = 256;

export class Trace {
  private events: string[] = [];
  private file: TraceFile | undefined;
  private readonly named = new Set<number>();
  /** The communicators whose pending operations the file shows. */
  private readonly contexts = new Set<Context>();
  private showsPending = false;
  private spans = 0;
  private timer: ReturnType<typeof setTimeout> | undefined;

  /** `rank` is the world rank, which is the trace's process. */
  constructor(
    folder: string,
    private readonly rank: number,
  ) {
    this.file = platform.openTrace(folder, rank);
    this.add({ ph: 'M', name: 'process_name', tid: 0, args: { name: `rank ${rank}` } });
  }

  private trackOf(context: Context): number {
    const tid = context.id + 1;
    if (!this.named.has(tid)) {
      this.named.add(tid);
      const name = context.id === 0 ? 'world' : `communicator ${context.id} (rank ${context.rank} of ${context.size})`;
      this.add({ ph: 'M', name: 'thread_name', tid, args: { name } });
    }
    return tid;
  }

  /** Records a stall, and writes it at once, as the stalled operation may never settle. */
  recordStall(context: Context, report: string): void {
    const [tid, ts] = [this.trackOf(context), microseconds(platform.now())];
    this.add({ ph: 'i', s: 't', cat: 'stall', name: 'stall', tid, ts, args: { report } });
    this.flush();
  }

  watch(context: Context): void {
    this.contexts.add(context);
  }

  unwatch(context: Context): void {
    this.contexts.delete(context);
    this.flush();
  }

  record(operation: Operation): void {
    this.add(...this.eventsOf(operation, microseconds(platform.now()), String(this.spans++)));
  }

  private eventsOf(operation: Operation, end: number, spanName: string): object[] {
    const tid = this.trackOf(operation.scope.context);
    const ts = Number.isNaN(operation.startedAt) ? end : microseconds(operation.startedAt);
    const call = operation.describe();
    const plan = operation instanceof Call ? operation.plan : undefined;
    const name = call.slice(0, call.indexOf('('));
    const pending = operation.settled ? undefined : true;
    const args = { call, algorithm: plan?.algorithm, error: operation.failure?.error.code, pending };
    if (plan !== undefined) return [{ ph: 'X', cat: 'collective', name, tid, ts, dur: end - ts, args }];
    // Messages are async spans, because they overlap freely and slices on one track may not.
    const span = { cat: 'message', name, tid, id: `${this.rank}.${spanName}` };
    return [
      { ph: 'b', ...span, ts, args },
      { ph: 'e', ...span, ts: end },
    ];
  }

  /** A rank may be killed at any moment, so the calls that it is in are written before they end. */
  private pendingEvents(): string[] {
    const end = microseconds(platform.now());
    const operations = [...this.contexts].flatMap((context) => [...context.operations].slice(0, MOST_PENDING));
    const events = operations.flatMap((one, i) => (one.settled ? [] : this.eventsOf(one, end, `pending${i}`)));
    return events.map((event) => this.textOf(event));
  }

  private textOf(event: object): string {
    return JSON.stringify({ ...event, pid: this.rank });
  }

  private add(...events: object[]): void {
    if (this.events.push(...events.map((event) => this.textOf(event))) >= BATCH) return this.flush();
    this.timer ??= setTimeout(() => this.flush(), FLUSH_MS).unref();
  }

  flush(): void {
    const pending = this.pendingEvents();
    const { events } = this;
    clearTimeout(this.timer);
    this.timer = undefined;
    if (events.length === 0 && pending.length === 0 && !this.showsPending) return;
    this.events = [];
    this.showsPending = pending.length > 0;
    try {
      this.file?.append(events, pending);
    } catch (thrown) {
      this.file = undefined;
      platform.warn(`rank ${this.rank} stops tracing, as its trace cannot be written: ${messageOf(thrown)}`);
    }
  }
}

/** Converts a time to microseconds since the epoch, so that the files of different ranks line up. */
function microseconds(now: number): number {
  return Math.floor((performance.timeOrigin + now) * 1000);
}
