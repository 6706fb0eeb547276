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
}

/**
 * Claims of one kind and similar length, sorted by start. The length bounds how far back an overlapping claim
 * can begin, so a check costs a binary search however many operations are pending.
 */
interface Lane {
  readonly writes: boolean;
  readonly longest: number;
  readonly claims: Claim[];
  /** Claims before this index are released. Operations finish oldest first, and this saves shifting the rest. */
  first: number;
}

const lanesOf = new WeakMap<object, Lane[]>();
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
  for (const lane of lanesOf.get(array.buffer) ?? []) {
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

export function claim(owner: Claimant, array: Bytes, writes: boolean, into: Claim[]): void {
  const { buffer, byteOffset: start, byteLength } = array;
  if (byteLength === 0) return;
  let longest = 64;
  while (longest < byteLength) longest *= 8;
  let lanes = lanesOf.get(buffer);
  if (lanes === undefined) lanesOf.set(buffer, (lanes = []));
  let lane = lanes.find((candidate) => candidate.longest === longest && candidate.writes === writes);
  if (lane === undefined) lanes.push((lane = { writes, longest, claims: [], first: 0 }));
  const made: Claim = { start, end: start + byteLength, owner, lane };
  const at = firstFrom(lane, start + 1);
  if (at === lane.claims.length) lane.claims.push(made);
  else lane.claims.splice(at, 0, made);
  into.push(made);
  held++;
}

export function release(released: Claim): void {
  const { lane } = released;
  const at = lane.claims.indexOf(released, firstFrom(lane, released.start));
  if (at === lane.first) lane.first++;
  else lane.claims.splice(at, 1);
  if (2 * lane.first >= lane.claims.length) {
    lane.claims.splice(0, lane.first);
    lane.first = 0;
  }
  held--;
}
