/**
 * How a rank waits for its peers, in three stages that each cost more to leave than the last.
 *
 * 1. Within its call it spins in the protocol, and yields its core between spins.
 * 2. Then the call returns a pending handle, and the driver polls in the same way, between turns of the event loop.
 * 3. Then the thread sleeps until a peer wakes it.
 *
 * A link's `spinMs` is 0 where ranks outnumber cores. A peer then needs this very core, so nothing spins.
 */
import { platform } from '#platform';
import { Status } from '../backend/internal.js';
import type { Progress } from '../backend/link.js';
import type { Context } from './context.js';

/**
 * The checks for a peer in the first spin, which takes about 2 µs. It is short because two ranks may share a core even
 * where each could have one, and spinning is then wasted.
 */
const FIRST_SPIN_COUNT = 2048;
/**
 * Each later spin lasts about half of the wait so far. That delays nothing, as a spin ends when the peer comes. With
 * spins of one length, a long wait would run the polling code so often that V8 would optimise it, on a core that a rank
 * needs.
 */
const SPIN_COUNT_PER_MS = 500_000;
/** How long a call, or the driver, polls for an idle peer before it gives the thread back to the program. */
export const HOLD_MS = 0.1;
/**
 * How long to poll before sleeping. A late peer has most often lost its core for one time slice, and polling for that
 * long is harmless if it yields the core.
 */
const POLL_MS = 3;
/** How long to poll where ranks outnumber cores: just long enough for each of the others to run once. */
const CROWDED_POLL_MS = 0.05;
/** Awaiting settled promises never lets the event loop turn, so one handle is held back for a turn this often. */
export const TURN_MS = 4;

/** How many times the next spin checks for a peer, when nothing has moved for `idleMs`. */
export function spinCountOf(progress: Progress | undefined, idleMs = 0): number {
  return progress !== undefined && progress.spinMs > 0
    ? (FIRST_SPIN_COUNT + Math.min(idleMs, POLL_MS) * SPIN_COUNT_PER_MS) | 0
    : 1;
}

/**
 * The one way in which a call waits before it returns. `step` checks for a peer up to so many times, and says `Working`
 * if it got somewhere or `Waiting` if not. Any other status ends the wait, and so does a peer that stays idle for
 * `HOLD_MS`, or another operation with work to do, apart from the collectives of `own`. Returns the last status.
 */
export function waitInCall(
  context: Context,
  own: Context | undefined,
  first: Status,
  step: (spinCount: number) => Status,
): Status {
  const { session, link } = context;
  const progress = link.progress!;
  let status = first;
  let idleSince = 0;
  while (status === Status.Waiting || status === Status.Working) {
    if (status === Status.Working) {
      if (idleSince !== 0) session.waitClock.countInCall(context, idleSince);
      idleSince = 0;
      status = step(context.spinCount);
      continue;
    }
    if (!session.mayWait(own)) break;
    const now = platform.now();
    idleSince ||= now;
    session.isPeerLate = now - idleSince > HOLD_MS || (progress.spinMs === 0 && progress.giveWay === undefined);
    if (session.isPeerLate) break;
    progress.giveWay?.();
    status = step(spinCountOf(progress, now - idleSince));
  }
  if (idleSince !== 0) session.waitClock.countInCall(context, idleSince);
  return status;
}

/**
 * Called between two polls of the driver, when nothing has moved for `idleMs`. Yields the core, or returns false if the
 * thread should sleep.
 */
export function keepPolling({ spinMs, giveWay }: Progress, idleMs: number): boolean {
  if (giveWay === undefined) return idleMs < spinMs;
  if (idleMs >= (spinMs > 0 ? POLL_MS : CROWDED_POLL_MS)) return false;
  giveWay();
  return true;
}
