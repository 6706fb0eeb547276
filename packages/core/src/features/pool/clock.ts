/** Time and the event loop, as a pool and its ranks use them. A simulation gives them its own. */
import { platform } from '#platform';

export interface Clock {
  now(): number;
  /** Calls back after the event loop has turned. */
  defer(callback: () => void): void;
  /** Calls back once the promise reactions that are due have run. */
  afterMicrotasks(callback: () => void): void;
  /** Returns a function that clears the timer. A time that is too long for a timer never passes. */
  after(ms: number, callback: () => void): () => void;
  /** Yields this thread's core, where the runtime can. */
  readonly giveWay?: () => void;
}

const LONGEST_TIMER_MS = 2 ** 31 - 1;

export function systemClock(): Clock {
  return {
    now: platform.now,
    defer: platform.defer,
    afterMicrotasks: platform.afterMicrotasks,
    giveWay: platform.machine.findGiveWay(),
    after(ms, callback): () => void {
      const timer = ms > LONGEST_TIMER_MS ? undefined : setTimeout(callback, ms);
      return () => clearTimeout(timer);
    },
  };
}

/**
 * A timer for a rank's reply. If this thread has been busy, the reply may be waiting behind the timer, so the event loop first
 * gets the turns that it needs to deliver that.
 */
export function afterSilence(clock: Clock, ms: number, callback: () => void): () => void {
  let isCleared = false;
  const expire = (): void => (isCleared ? undefined : callback());
  const clear = clock.after(ms, () => clock.after(0, () => clock.defer(expire)));
  return () => {
    isCleared = true;
    clear();
  };
}
