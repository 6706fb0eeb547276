/**
 * Polls for work for a moment before the thread goes back to its event loop. Sleeping there and being woken takes several
 * times as long as all the rest of a short call.
 */
import type { Clock } from './clock.js';

/** Several round trips of a short call, and too little to matter beside a long one. */
export const POLL_MS = 0.05;
/** A thread that has claimed a call without its arguments needs two more messages. Polling for those outlasts a thread's waking. */
export const FETCH_POLL_MS = 0.3;
/** Calls that follow each other would never let the event loop turn, so polling pauses this long after its last turn. */
export const TURN_MS = 2;

export interface Polled {
  /** Does one piece of work if there is any, and returns whether there was. */
  poll(): boolean;
  /** For how long polling is worth while. It is 0 if no work is likely to come soon. */
  pollMs(now: number): number;
  /** While this thread is not polling, others must send it a message to wake it. */
  setPolling(isPolling: boolean): void;
}

export class Poller {
  private isScheduled = false;
  private isPaused = false;
  private turnAt: number | undefined;

  constructor(
    private readonly polled: Polled,
    private readonly clock: Clock,
  ) {}

  /** Polls once the pending promise reactions have run, which may make the next call or finish the last. */
  start(): void {
    if (this.isScheduled) return;
    this.isScheduled = true;
    this.clock.afterMicrotasks(this.run);
  }

  private readonly turned = (): void => {
    this.turnAt = undefined;
    if (this.isPaused) this.run();
  };

  private readonly run = (): void => {
    const { polled, clock } = this;
    const now = clock.now();
    if (this.turnAt === undefined) {
      this.turnAt = now + TURN_MS;
      clock.defer(this.turned);
    }
    this.isPaused = now > this.turnAt;
    if (this.isPaused) return;
    this.isScheduled = false;
    polled.setPolling(true);
    if (polled.poll()) return this.start();
    // Without yielding its core, this thread could keep the very one that it waits for from running.
    if (clock.giveWay !== undefined) {
      const until = now + polled.pollMs(now);
      while (clock.now() < until) {
        clock.giveWay();
        if (polled.poll()) return this.start();
      }
    }
    polled.setPolling(false);
    // Work that came just before that has sent no message.
    if (polled.poll()) this.start();
  };
}
