/** Which bytes the pending operations of this thread read and write, across all its communicators. */
import { TuttiError } from '../errors.js';
import type { Bytes } from './region.js';

export interface Claimant {
  /** The composed operation that it is a part of, whose bytes it may use. */
  readonly parent: Claimant | undefined;
  describe(): string;
}

export interface Claim {
  readonly start: number;
  readonly end: number;
  readonly owner: Claimant;
  readonly lane: Lane;
  /** Another of the same owner's. */
  readonly next: Claim | undefined;
}

/**
 * Claims of one kind and similar length, sorted by start. The length bounds how far back an overlapping claim
 * can begin, so a check costs a binary search however many operations are pending.
 */
interface Lane {
  readonly writes: boolean;
  readonly longest: number;
  /** Another of the same buffer's. */
  readonly next: Lane | undefined;
  claims: Claim[];
  /** Claims before this index are released. Operations finish oldest first, and this saves shifting the rest. */
  first: number;
}

const lanesOf = new WeakMap<object, Lane>();
const NO_CLAIMS: Claim[] = [];
let held = 0;
let acting: Claimant | undefined;

/** Runs code that may use an operation's bytes, such as the body of a composed call. */
export function actFor<T>(owner: Claimant, run: () => T): T {
  const outer = acting;
  acting = owner;
  try {
    return run();
  } finally {
    acting = outer;
  }
}

/** Whether any operation holds any bytes. While none does, a call skips every check here. */
export function anyClaimed(): boolean {
  return held > 0;
}

function firstFrom({ claims, first }: Lane, start: number): number {
  let low = first;
  let high = claims.length;
  while (low < high) {
    const middle = (low + high) >>> 1;
    if (claims[middle].start < start) low = middle + 1;
    else high = middle;
  }
  return low;
}

function within(parent: Claimant | undefined, owner: Claimant): boolean {
  while (parent !== undefined && parent !== owner) parent = parent.parent;
  return parent !== undefined;
}

/** As `checkFree`, for the methods of a device. */
export function checkFreeHere(where: string, array: Bytes, writes: boolean): void {
  checkFree(where, array, writes, acting);
}

/** Throws unless `array` may be read or, with `writes`, written or freed. */
export function checkFree(where: string, array: Bytes, writes: boolean, parent?: Claimant): void {
  const start = array.byteOffset;
  const end = start + array.byteLength;
  if (start === end) return;
  for (let lane = lanesOf.get(array.buffer); lane !== undefined; lane = lane.next) {
    if (!writes && !lane.writes) continue;
    for (let i = firstFrom(lane, start - lane.longest); i < lane.claims.length && lane.claims[i].start < end; i++) {
      const { end: claimEnd, owner } = lane.claims[i];
      if (claimEnd <= start || within(parent, owner)) continue;
      throw new TuttiError(
        'ERR_BUFFER_BUSY',
        `${where}: a pending ${owner.describe()} still ${lane.writes ? 'writes' : 'reads'} these bytes. ` +
          'Await its handle first, or use another buffer.',
      );
    }
  }
}

/** Returns the new first of an operation's claims. With thousands pending, each array saved is less for the collector. */
export function claim(owner: Claimant, array: Bytes, writes: boolean, next: Claim | undefined): Claim | undefined {
  const { buffer, byteOffset: start, byteLength } = array;
  if (byteLength === 0) return next;
  let longest = 64;
  while (longest < byteLength) longest *= 8;
  const lanes = lanesOf.get(buffer);
  let lane = lanes;
  while (lane !== undefined && (lane.longest !== longest || lane.writes !== writes)) lane = lane.next;
  if (lane === undefined) lanesOf.set(buffer, (lane = { writes, longest, claims: NO_CLAIMS, first: 0, next: lanes }));
  const made: Claim = { start, end: start + byteLength, owner, lane, next };
  const at = firstFrom(lane, start + 1);
  if (lane.claims === NO_CLAIMS) lane.claims = [made];
  else if (at === lane.claims.length) lane.claims.push(made);
  else lane.claims.splice(at, 0, made);
  held++;
  return made;
}

/** Releases a claim and those after it. */
export function release(first: Claim | undefined): void {
  for (let released = first; released !== undefined; released = released.next) {
    const { lane } = released;
    const at = lane.claims.indexOf(released, firstFrom(lane, released.start));
    if (at === lane.first) lane.first++;
    else lane.claims.splice(at, 1);
    if (2 * lane.first >= lane.claims.length) {
      lane.claims = lane.first === lane.claims.length ? NO_CLAIMS : lane.claims.slice(lane.first);
      lane.first = 0;
    }
    held--;
  }
}
