/**
 * Measures `waitMs`: the time for which this thread has nothing to run, and the program awaits a handle. That is the time
 * in which it polls in vain, blocks, or sleeps in the event loop. What the program computes meanwhile does not count.
 *
 * The clock starts only once a wait has outlasted its first spin, so a call whose peers are on time never reads it.
 */
import { platform } from '#platform';
import type { Context } from './context.js';
import type { Session } from './session.js';

export class WaitClock {
  /** The reading at which the time that has yet to be counted began, or NaN if the clock is stopped. */
  private since = NaN;
  /** In the event loop, the readings are of its idle time. */
  private isAsleep = false;

  constructor(private readonly sessions: ReadonlySet<Session>) {}

  get isStopped(): boolean {
    return Number.isNaN(this.since);
  }

  /** A poll has found nothing. */
  start(now: number): void {
    if (this.isStopped) this.since = now;
  }

  /** The thread goes back to its event loop, and leaves it to others to wake it. */
  sleep(): void {
    if (this.isAsleep) return;
    this.count();
    this.isAsleep = true;
    this.since = platform.idleTime();
  }

  stop(): void {
    this.count();
    this.since = NaN;
    this.isAsleep = false;
  }

  /** Brings the totals up to date. It must be called before the set of awaited handles changes. */
  count(): void {
    if (this.isStopped) return;
    const now = this.isAsleep ? platform.idleTime() : platform.now();
    const ms = now - this.since;
    this.since = now;
    if (ms <= 0) return;
    for (const session of this.sessions) {
      let isAwaited = false;
      for (const context of session.waiting) {
        if (context.operations.awaited === 0) continue;
        context.waitMs += ms;
        isAwaited = true;
      }
      if (isAwaited) session.waitMs += ms;
    }
  }

  /** Counts a wait within a call, from `since` until now. One that lies within the driver's own wait is counted there. */
  countInCall(context: Context, since: number): void {
    if (!this.isStopped && !this.isAsleep) return;
    const ms = platform.now() - since;
    context.waitMs += ms;
    context.session.waitMs += ms;
  }
}
