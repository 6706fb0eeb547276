/** A rank's operations as Chrome trace events: one track for each communicator's collectives, and spans for messages. */
import { platform } from '#platform';
import { messageOf } from '../wording.js';
import { Call } from './call.js';
import type { Context } from './context.js';
import type { Operation } from './operation.js';

export interface TraceFile {
  /** Adds Chrome trace events, given as JSON texts. The file is whole after every call. */
  append(events: readonly string[]): void;
}

/**
 * A rank that is killed loses at most `BATCH` events, or those of the last `FLUSH_MS` if its event loop was turning.
 */
const BATCH = 1024;
const FLUSH_MS = 100;

export class Trace {
  private events: string[] = [];
  private file: TraceFile | undefined;
  private readonly named = new Set<number>();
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

  record(operation: Operation): void {
    const tid = this.trackOf(operation.scope.context);
    const end = microseconds(platform.now());
    const ts = Number.isNaN(operation.startedAt) ? end : microseconds(operation.startedAt);
    const call = operation.describe();
    const plan = operation instanceof Call ? operation.plan : undefined;
    const name = call.slice(0, call.indexOf('('));
    const args = { call, algorithm: plan?.algorithm, error: operation.failure?.error.code };
    if (plan !== undefined) return this.add({ ph: 'X', cat: 'collective', name, tid, ts, dur: end - ts, args });
    // Messages are async spans, because they overlap freely and slices on one track may not.
    const span = { cat: 'message', name, tid, id: `${this.rank}.${this.spans++}` };
    this.add({ ph: 'b', ...span, ts, args });
    this.add({ ph: 'e', ...span, ts: end });
  }

  private add(event: object): void {
    if (this.events.push(JSON.stringify({ ...event, pid: this.rank })) >= BATCH) return this.flush();
    this.timer ??= setTimeout(() => this.flush(), FLUSH_MS).unref();
  }

  flush(): void {
    const { events } = this;
    clearTimeout(this.timer);
    this.timer = undefined;
    if (events.length === 0) return;
    this.events = [];
    try {
      this.file?.append(events);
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
