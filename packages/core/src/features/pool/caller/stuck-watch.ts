/**
 * Finds a rank that a cancelled call has left blocked. Only synchronous code can keep a rank from dropping a cancelled call, so
 * one that takes too long over that is stuck. A method that was awaiting when it was dropped may still go on to loop for ever,
 * so the rank is probed for as long as it has such methods.
 */
import { afterSilence, type Clock } from '../clock.js';

/** The pause between probes, as a part of the time that a rank has to reply. */
const PROBE_INTERVAL = 1 / 4;

export interface StuckEvents {
  probe(): void;
  /** It is called again after each further `stuckAfterMs`. */
  stuck(): void;
}

export class StuckWatch {
  /** How many cancelled calls the rank has yet to drop. */
  cancelled = 0;
  private isProbed = false;
  private hasAbandonedCalls = false;
  private isStopped = false;
  private clearTimer: (() => void) | undefined = undefined;

  constructor(
    private readonly stuckAfterMs: number,
    private readonly clock: Clock,
    private readonly events: StuckEvents,
  ) {}

  get isAwaitingReply(): boolean {
    return this.cancelled > 0 || this.isProbed;
  }

  addCancelled(): void {
    const wasAwaitingReply = this.isAwaitingReply;
    this.cancelled++;
    if (!wasAwaitingReply) this.restartTimer();
  }

  /** The rank has sent its last record for a cancelled call, whose method may still be running. */
  dropped(mayRunOn: boolean): void {
    this.cancelled--;
    this.hasAbandonedCalls ||= mayRunOn;
    this.restartTimer();
  }

  probed(abandonedCalls: number): void {
    this.isProbed = false;
    this.hasAbandonedCalls = abandonedCalls > 0;
    this.restartTimer();
  }

  stop(): void {
    this.isStopped = true;
    this.clearTimer?.();
  }

  private restartTimer(): void {
    const { clock, stuckAfterMs } = this;
    this.clearTimer?.();
    if (this.isStopped) return;
    if (this.isAwaitingReply) this.clearTimer = afterSilence(clock, stuckAfterMs, this.expire);
    else if (this.hasAbandonedCalls) this.clearTimer = clock.after(PROBE_INTERVAL * stuckAfterMs, this.probe);
  }

  private readonly probe = (): void => {
    this.isProbed = true;
    this.events.probe();
    this.restartTimer();
  };

  private readonly expire = (): void => {
    this.restartTimer();
    this.events.stuck();
  };
}
