/**
 * The time, for calls that finish at once. They need it only to see whether the event loop is due a turn, and reading
 * it is a sixth of such a call. So while calls come in quick succession, most reuse the last reading.
 */
import { platform } from '#platform';

const QUICK_MS = 0.05;
const REUSES = 7;

class Clock {
  private last = -Infinity;
  private reuses = 0;

  roughly(): number {
    if (this.reuses > 0) {
      this.reuses--;
      return this.last;
    }
    const now = platform.now();
    if (now - this.last < QUICK_MS) this.reuses = REUSES;
    return (this.last = now);
  }
}

export const clock = new Clock();
