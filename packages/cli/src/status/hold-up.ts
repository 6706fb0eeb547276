/** Finds the ranks that hold a job up. */
import type { RankStatus } from './job.js';

export interface HoldUp {
  readonly ranks: readonly number[];
  /** They are `absent` from calls that others have long waited in, in a `deadlock`, or `slow` at every step. */
  readonly why: 'absent' | 'deadlock' | 'slow';
}

/** A wait counts as long, and a job as old enough to judge by its shares of waiting, from this time on. */
const LONG_MS = 1000;
/** Slow ranks wait at least this much less than all the others, and their odds of being in a wait are at most half. */
const LEAST_GAP = 0.02;
const LEAST_ODDS_RATIO = 2;

const numbersOf = (ranks: readonly RankStatus[]): number[] => ranks.map(({ rank }) => rank).sort((a, b) => a - b);

/** A rank with an old receive pending is not stuck while it goes on making other calls. */
export const isStuck = ({ callMs = 0, quietMs = 0 }: RankStatus): boolean => Math.min(callMs, quietMs) >= LONG_MS;

function findAbsent(ranks: readonly RankStatus[]): RankStatus[] {
  const stuck = ranks.filter(isStuck);
  const awaited = new Set(stuck.flatMap(({ waitsFor }) => waitsFor));
  const absent = ranks.filter(({ rank, state }) => awaited.has(rank) && state !== 'waiting');
  if (absent.length > 0 || !ranks.some(({ state }) => state === 'waiting')) return absent;
  // A rank that was stopped in the middle of a collective has come to it, so nobody knows to name it.
  return ranks.filter(({ state }) => state === 'stopped');
}

/** The stuck ranks that wait only for each other, less those that none of them waits for. */
function findDeadlock(ranks: readonly RankStatus[]): RankStatus[] {
  let circle = ranks.filter((one) => isStuck(one) && one.waitsFor.length > 0);
  for (let before = Infinity; circle.length < before;) {
    before = circle.length;
    const members = new Set(numbersOf(circle));
    const awaited = new Set(circle.flatMap(({ waitsFor }) => waitsFor));
    circle = circle.filter(({ rank, waitsFor }) => awaited.has(rank) && waitsFor.every((other) => members.has(other)));
  }
  return circle;
}

/** Ranks in step wait for the slowest, which itself waits least. This looks for the widest gap above the least waiting half. */
function findSlow(ranks: readonly RankStatus[]): RankStatus[] {
  const sorted = ranks.filter(({ waitShare }) => waitShare !== undefined).sort((a, b) => a.waitShare! - b.waitShare!);
  const shares = sorted.map(({ waitShare }) => waitShare!);
  let [count, widest] = [0, LEAST_GAP];
  for (let i = 1; i <= shares.length / 2; i++) {
    const [below, above] = [shares[i - 1], shares[i]];
    const standsOut = above * (1 - below) >= LEAST_ODDS_RATIO * below * (1 - above);
    if (standsOut && above - below >= widest) [count, widest] = [i, above - below];
  }
  return sorted.slice(0, count);
}

export function findHoldUp(ranks: readonly RankStatus[], runningMs: number): HoldUp | undefined {
  const found: [HoldUp['why'], RankStatus[]][] = [
    ['absent', findAbsent(ranks)],
    ['deadlock', findDeadlock(ranks)],
    ['slow', runningMs < LONG_MS ? [] : findSlow(ranks)],
  ];
  const [why, culprits] = found.find(([, some]) => some.length > 0) ?? [];
  return why && { ranks: numbersOf(culprits!), why };
}
