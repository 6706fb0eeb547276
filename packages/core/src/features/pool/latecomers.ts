/** Finds the ranks that do not come to a pool's restart: survivors that are stuck in a call, and replacements that never load. */
import { platform } from '#platform';
import type { Given } from '../../checks.js';
import { readSettings } from '../../membership/settings.js';
import { variable } from '../../variables.js';
import { LONGEST_TIMER_MS } from './call.js';

export type Limit = 'timeoutMs' | 'joinTimeoutMs';

export interface Timeouts extends Readonly<Record<Limit, number>> {
  /** How long a replacement may take to load its module. */
  readonly replacementMs: number;
}

/** The timeouts that the ranks will have, from the options of `spawn` or else the environment. */
export function timeoutsOf(given: Pick<Given, Limit>): Timeouts {
  const { timeoutMs, joinTimeoutMs } = readSettings('spawn', given, new Set(Object.keys(given)));
  // At the first start all ranks load side by side, but a replacement is waited for throughout. So its default is longer.
  const isDefault = (given.joinTimeoutMs ?? variable('TUTTI_JOIN_TIMEOUT_MS')) === undefined;
  return { timeoutMs, joinTimeoutMs, replacementMs: isDefault ? Math.max(timeoutMs, joinTimeoutMs) : joinTimeoutMs };
}

export class Latecomers {
  /** The ranks that have finished their set-up, and so may be running calls. The others are starting. */
  private readonly serving = new Set<number>();
  private readonly timers = new Map<number, ReturnType<typeof setTimeout>>();

  constructor(
    private readonly timeouts: Timeouts,
    private readonly onLate: (rank: number, limit: Limit) => void,
  ) {}

  /** A rank has been asked to join. If it was asked before and has not come, its time goes on running. */
  expect(rank: number): void {
    const isServing = this.serving.has(rank);
    const ms = isServing ? this.timeouts.timeoutMs : this.timeouts.replacementMs;
    if (this.timers.has(rank) || ms > LONGEST_TIMER_MS) return;
    const check = (): void => {
      if (this.timers.get(rank) === timer) this.onLate(rank, isServing ? 'timeoutMs' : 'joinTimeoutMs');
    };
    // If this thread has been busy, the rank's word may be waiting behind the timer.
    const timer = setTimeout(() => setTimeout(() => platform.defer(check)), ms);
    this.timers.set(rank, timer);
  }

  /** A rank has begun to join, or has ended. Either way it is starting now. */
  forget(rank: number): void {
    this.serving.delete(rank);
    clearTimeout(this.timers.get(rank));
    this.timers.delete(rank);
  }

  ready(rank: number): void {
    this.serving.add(rank);
  }

  stop(): void {
    for (const rank of this.timers.keys()) this.forget(rank);
  }
}
