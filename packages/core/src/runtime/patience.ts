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

// Not fields of an object: V8 takes those for constants until they first change, and then recompiles every spin.
let skipped = 0;
let misses = 0;
let missedAt = -Infinity;

export function spinMs(progress: Progress | undefined): number {
  if (progress === undefined || progress.spinMs === 0 || skipped > 0) return 0;
  return misses > 1 ? NOTICED_MS : progress.spinMs;
}

export function skippedOne(): void {
  if (skipped > 0) skipped--;
}

export function slept(from: number, until: number): void {
  if (skipped > 0) return skippedOne();
  if (until - from > AT_ONCE_MS) return void (misses = 0);
  misses = from - missedAt > FORGET_MS ? 1 : misses + 1;
  missedAt = until;
  if (misses > 1) skipped = Math.min(32 * 2 ** misses, MOST_SKIPPED);
}
