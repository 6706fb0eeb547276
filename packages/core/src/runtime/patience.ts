/**
 * How long this thread spins for a peer. Even with a core for each rank, two may share one for a while, as when the
 * compiler's threads take another. A spin then only keeps the peer waiting, and that shows: the peer answers as soon
 * as this thread gives up. After that has happened twice running, the thread sleeps at once for a while.
 *
 * Two threads that take turns sleeping look like one to the scheduler, which then leaves them together beside an idle
 * core. So each such while ends with a spin long enough for it to notice.
 */
import type { Progress } from '../backend/link.js';

const AT_ONCE_MS = 0.1;
const FORGET_MS = 200;
const NOTICED_MS = 4;
const MOST_SKIPPED = 4096;

class Patience {
  private skipped = 0;
  private misses = 0;
  private missedAt = -Infinity;

  spinMs(progress: Progress | undefined): number {
    if (progress === undefined || progress.spinMs === 0 || this.skipped > 0) return 0;
    return this.misses > 1 ? NOTICED_MS : progress.spinMs;
  }

  skippedOne(): void {
    if (this.skipped > 0) this.skipped--;
  }

  slept(from: number, until: number): void {
    if (this.skipped > 0) return this.skippedOne();
    if (until - from > AT_ONCE_MS) return void (this.misses = 0);
    this.misses = from - this.missedAt > FORGET_MS ? 1 : this.misses + 1;
    this.missedAt = until;
    if (this.misses > 1) this.skipped = Math.min(32 * 2 ** this.misses, MOST_SKIPPED);
  }
}

export const patience = new Patience();
