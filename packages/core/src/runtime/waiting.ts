/**
 * How a rank waits for its peers, in three stages that each cost more to leave than the last.
 *
 * 1. Within its call it spins in the protocol, and yields its core between spins.
 * 2. Then the call returns a pending handle, and the driver polls, between turns of the event loop.
 * 3. Then the thread sleeps until a peer wakes it.
 *
 * A link's `spinMs` is 0 where ranks outnumber cores. A peer then needs this very core, so nothing spins.
 */
import { platform } from '#platform';
import type { Progress } from '../backend/link.js';

/** One spin, of about 2 µs. Two ranks may share a core even where each could have one, and a spin is then wasted. */
const LOOKS = 2048;
/** How long a call that does not block, or the driver, may keep the thread for a peer that makes no move. */
export const HOLD_MS = 0.1;
/** A late peer has most often lost its core for one time slice. Polling for that long is harmless if it yields the core. */
const POLL_MS = 3;
/** Where ranks outnumber cores: long enough for the others to have a turn each. */
const CROWDED_POLL_MS = 0.05;
/** Awaiting settled promises never lets the event loop turn, so one handle is held back for a turn this often. */
export const TURN_MS = 4;

/** How many times one spin looks for a peer. */
export function looksOf(progress: Progress | undefined): number {
  return progress !== undefined && progress.spinMs > 0 ? LOOKS : 1;
}

export const NOT_YET_WAITED = 0;
export const GIVE_UP = -1;

/** Between two spins of a call. Takes what it returned last, which is the time to give up at until it is `GIVE_UP`. */
export function pause({ spinMs, giveWay }: Progress, until: number): number {
  if (spinMs === 0 && giveWay === undefined) return GIVE_UP;
  const now = platform.now();
  if (until !== NOT_YET_WAITED && now > until) return GIVE_UP;
  giveWay?.();
  return until === NOT_YET_WAITED ? now + HOLD_MS : until;
}

/** Between two polls of the driver, when nothing has moved for `idleMs`. Returns false if the thread should sleep. */
export function keepPolling({ spinMs, giveWay }: Progress, idleMs: number): boolean {
  if (giveWay === undefined) return idleMs < spinMs;
  if (idleMs >= (spinMs > 0 ? POLL_MS : CROWDED_POLL_MS)) return false;
  giveWay();
  return true;
}
