/**
 * How long this thread spins for a peer, where it cannot give way between polls. Even with a core for each rank, two may share one for a while, as when the
 * compiler's threads take another. A spin then only keeps the peer waiting, and that shows: the peer answers as soon
 * as this thread gives up. After that has happened twice running, the thread sleeps at once for a while.
 *
 * Two threads that take turns sleeping look like one to the scheduler, which then leaves them together beside an idle
 * core. So each such while ends with a spin long enough for it to notice. Sleeping costs a hundred times what a good
 * spin does, so the whiles start short, and grow only for as long as that very spin fails too.
 */
import { platform } from '#platform';
import type { Progress } from '../backend/link.js';

/** About 30 µs of looks at one word. */
const LOOKS = 4096;
const AT_ONCE_MS = 0.1;
const NOTICED_MS = 4;
/** A miss that comes later than this after the last has had good spins before it. */
const RUNNING_MS = NOTICED_MS + 1;
/** A peer that is late has most often lost its core for one time slice, perhaps to the compiler. */
const SLICE_MS = 3;
const CROWDED_MS = 0.05;
const FIRST_WHILE_MS = 0.25;
const LONGEST_WHILE_MS = 128;
/** A call has up to three barriers. */
const FEW_TURNS = 3;
/** One spin in vain costs about a microsecond for each of this many calls. */
const CALLS_IN_TURNS = 64;
/** A long wait polls less and less often, late by at most this part of itself. */
const LATENESS = 1 / 16;

// Not fields of an object: V8 takes those for constants until they first change, and then recompiles every spin.
let least = 0;
let most = Infinity;
let misses = 0;
/** How many more brief calls give way without spinning first. */
let turnsLeft = 0;
/** When the last miss was, or the while after it ends. */
let since = -Infinity;

/** Without a branch, since V8 recompiles every spin when one is first taken. */
export function spinMs({ spinMs: usual }: Pick<Progress, 'spinMs'>): number {
  return Math.min(Math.max(usual, least), most);
}

/** How many times a brief call looks for a peer before it does anything else. */
export function looks(progress: Pick<Progress, 'spinMs'>): number {
  return spinMs(progress) === 0 ? 1 : LOOKS;
}

/** How long to poll before sleeping. A thread that gives way between polls keeps nobody off a core, and can go on longer. */
export function waitMs(progress: Pick<Progress, 'spinMs' | 'giveWay'>): number {
  if (progress.giveWay !== undefined) return progress.spinMs > 0 ? SLICE_MS : CROWDED_MS;
  return progress.spinMs > 0 ? spinMs(progress) : 0;
}

/**
 * A brief call gave way so many times. If it had spun in vain and then needed only a few, its peer is on this very core,
 * and the next calls give way at once.
 */
export function gaveWay(turns: number): void {
  if (turnsLeft > 0) turnsLeft--;
  else if (turns > 0 && turns <= FEW_TURNS) turnsLeft = CALLS_IN_TURNS;
  most = turnsLeft > 0 ? 0 : Infinity;
}

/** Gives way until the next poll is due. Thousands of polls would have V8 compile all that they run, on a rank's core. */
export function rest(giveWay: () => void, since: number, now: number): void {
  const until = now + (now - since) * LATENESS;
  do giveWay();
  while (platform.now() < until);
}

export function napped(): void {
  if (most === 0) endWhile(platform.now());
}

function endWhile(now: number): void {
  if (now < since) return;
  [least, most] = [NOTICED_MS, Infinity];
  since = now;
}

export function slept(progress: Progress, from: number, until: number): void {
  if (progress.giveWay !== undefined) return;
  if (most === 0) return endWhile(until);
  least = 0;
  if (until - from > AT_ONCE_MS || progress.spinMs === 0) return void (misses = 0);
  misses = from - since > RUNNING_MS ? 1 : misses + 1;
  since = until;
  if (misses === 1) return;
  most = 0;
  since += Math.min(FIRST_WHILE_MS * 2 ** (misses - 2), LONGEST_WHILE_MS);
}
