/** Finds the ranks that do not come to a pool's restart: survivors that are stuck in a call, and replacements that never load. */
import { afterSilence, type Clock } from '../clock.js';
import type { Limit, Timeouts } from '../options.js';

export class Latecomers {
  /** The ranks that have finished their set-up, and so may be running calls. The others are starting. */
  private readonly serving = new Set<number>();
  /** By rank, the function that clears its timer. */
  private readonly timers = new Map<number, () => void>();

  constructor(
    private readonly timeouts: Timeouts,
    private readonly clock: Clock,
    private readonly onLate: (rank: number, limit: Limit) => void,
  ) {}

  /** A rank has been asked to join. If it was asked before and has not come, its time goes on running. */
  expect(rank: number): void {
    const isServing = this.serving.has(rank);
    const ms = isServing ? this.timeouts.timeoutMs : this.timeouts.replacementMs;
    const late = (): void => this.onLate(rank, isServing ? 'timeoutMs' : 'joinTimeoutMs');
    if (!this.timers.has(rank)) this.timers.set(rank, afterSilence(this.clock, ms, late));
  }

  /** A rank has begun to join, or has ended. Either way it is starting now. */
  forget(rank: number): void {
    this.serving.delete(rank);
    this.timers.get(rank)?.();
    this.timers.delete(rank);
  }

  ready(rank: number): void {
    this.serving.add(rank);
  }

  stop(): void {
    for (const rank of this.timers.keys()) this.forget(rank);
  }
}
