/** Counts a pool's calls, for its limits and for `stats`. */
import type { PoolStats } from '../types.js';
import type { PoolCall } from './call.js';

export class Tally {
  queued = 0;
  refused = 0;
  /** The bytes of the unsettled calls' arguments. */
  bytes = 0;
  private running = 0;
  private finished = 0;
  private failed = 0;
  private waitingMs = 0;
  private runningMs = 0;

  get unsettled(): number {
    return this.queued + this.running;
  }

  made(call: PoolCall): void {
    this.queued++;
    this.bytes += call.bytes;
  }

  started(call: PoolCall, now: number): void {
    call.startedAt = now;
    this.queued--;
    this.running++;
  }

  ended({ bytes, madeAt, startedAt, ranMs }: PoolCall, hasSucceeded: boolean, now: number): void {
    this.bytes -= bytes;
    if (startedAt === undefined) this.queued--;
    else this.running--;
    if (hasSucceeded) this.finished++;
    else this.failed++;
    // The pool may see a thread's claim only with its answer. The time that the rank reports then tells when it started.
    const start = Math.max(madeAt, Math.min(startedAt ?? now, now - (ranMs ?? 0)));
    this.waitingMs += start - madeAt;
    this.runningMs += ranMs ?? now - start;
  }

  read(): Omit<PoolStats, 'restarts'> {
    const { queued, running, finished, failed, refused, waitingMs, runningMs } = this;
    return { queued, running, finished, failed, refused, waitingMs, runningMs };
  }
}
