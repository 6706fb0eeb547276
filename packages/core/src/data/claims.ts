/** Which bytes the pending operations of this thread read and write, across all its communicators. */
import { TuttiError } from '../errors.js';
import { bufferOf, byteLengthOf, byteOffsetOf, type Bytes } from './region.js';

export interface Claimant {
  /** The composed operation that it is a part of, whose bytes it may use. */
  readonly parent: Claimant | undefined;
  describe(): string;
}

export interface Claim {
  readonly array: Bytes;
  /** The array's buffer, once that has been needed. Reading it is a call into the runtime, which most claims can do without. */
  buffer: object | undefined;
  readonly start: number;
  readonly end: number;
  readonly writes: boolean;
  readonly owner: Claimant;
  /** Orders the claims of a size class that have the same start. For a claim in `unindexed`, it is its index there. */
  serial: number;
  /** Absent for a claim in `unindexed`. */
  readonly sizeClass: SizeClass | undefined;
  /** The next claim of the same owner. */
  readonly next: Claim | undefined;
}

/**
 * Claims of one kind and similar length, sorted by start. The length bounds how far back an overlapping claim
 * can begin, so a check costs a binary search however many operations are pending.
 */
interface SizeClass {
  readonly writes: boolean;
  readonly longest: number;
  /** The next size class of the same buffer. */
  readonly next: SizeClass | undefined;
  claims: Claim[];
  /**
   * Claims before this index have been released. Operations usually finish oldest first, and moving this index saves
   * shifting the other claims.
   */
  first: number;
  inserted: number;
}

const sizeClassesOf = new WeakMap<object, SizeClass>();
const NO_CLAIMS: Claim[] = [];
/** Up to this many claims are scanned, which costs less than an index. That covers the 52 messages of a 3-D halo. */
const UNINDEXED = 64;
const unindexed: Claim[] = [];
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

/** Finds by binary search the index of the first claim that is not before `start` and `serial`. */
function firstFrom({ claims, first }: SizeClass, start: number, serial = 0): number {
  let low = first;
  let high = claims.length;
  while (low < high) {
    const middle = (low + high) >>> 1;
    const other = claims[middle];
    if (other.start < start || (other.start === start && other.serial < serial)) low = middle + 1;
    else high = middle;
  }
  return low;
}

/** Whether `owner` is `parent`, or a composed operation that `parent` is a part of. */
function within(parent: Claimant | undefined, owner: Claimant): boolean {
  while (parent !== undefined && parent !== owner) parent = parent.parent;
  return parent !== undefined;
}

/** As `checkFree`, but allows the bytes of the operation that `actFor` is running code for. Devices' methods use it. */
export function checkFreeHere(where: string, array: Bytes, writes: boolean): void {
  checkFree(where, array, writes, acting);
}

/** Throws unless `array` may be read or, with `writes`, written or freed. */
export function checkFree(where: string, array: Bytes, writes: boolean, parent?: Claimant): void {
  const start = byteOffsetOf(array);
  const end = start + byteLengthOf(array);
  if (start === end) return;
  let buffer: object | undefined;
  for (let i = 0; i < unindexed.length; i++) {
    const other = unindexed[i];
    if (other.start >= end || start >= other.end || !(writes || other.writes)) continue;
    buffer ??= bufferOf(array);
    other.buffer ??= bufferOf(other.array);
    if (other.buffer === buffer) refuseUnlessWithin(where, other, parent);
  }
  if (held === unindexed.length) return;
  for (let sizeClass = sizeClassesOf.get(bufferOf(array)); sizeClass !== undefined; sizeClass = sizeClass.next) {
    if (!writes && !sizeClass.writes) continue;
    for (
      let i = firstFrom(sizeClass, start - sizeClass.longest);
      i < sizeClass.claims.length && sizeClass.claims[i].start < end;
      i++
    )
      if (sizeClass.claims[i].end > start) refuseUnlessWithin(where, sizeClass.claims[i], parent);
  }
}

function refuseUnlessWithin(where: string, { owner, writes }: Claim, parent: Claimant | undefined): void {
  if (within(parent, owner)) return;
  throw new TuttiError(
    'ERR_BUFFER_BUSY',
    `${where}: a pending ${owner.describe()} still ${writes ? 'writes' : 'reads'} these bytes. ` +
      'Await its handle first, or use another buffer.',
  );
}

/**
 * Claims an array's bytes, and returns the new head of the owner's list. Claims are a linked list, and not an array, to
 * leave the collector less to do when thousands of operations are pending.
 */
export function claim(owner: Claimant, array: Bytes, writes: boolean, next: Claim | undefined): Claim | undefined {
  const byteLength = byteLengthOf(array);
  if (byteLength === 0) return next;
  const start = byteOffsetOf(array);
  const sizeClass = unindexed.length < UNINDEXED ? undefined : sizeClassFor(bufferOf(array), byteLength, writes);
  const serial = sizeClass === undefined ? unindexed.length : sizeClass.inserted++;
  const made: Claim = {
    array,
    buffer: undefined,
    start,
    end: start + byteLength,
    writes,
    owner,
    serial,
    sizeClass,
    next,
  };
  if (sizeClass === undefined) unindexed.push(made);
  else insert(sizeClass, made);
  held++;
  return made;
}

function sizeClassFor(buffer: object, byteLength: number, writes: boolean): SizeClass {
  let longest = 64;
  while (longest < byteLength) longest *= 8;
  const sizeClasses = sizeClassesOf.get(buffer);
  let sizeClass = sizeClasses;
  while (sizeClass !== undefined && (sizeClass.longest !== longest || sizeClass.writes !== writes))
    sizeClass = sizeClass.next;
  if (sizeClass === undefined) {
    sizeClass = { writes, longest, claims: NO_CLAIMS, first: 0, inserted: 0, next: sizeClasses };
    sizeClassesOf.set(buffer, sizeClass);
  }
  return sizeClass;
}

function insert(sizeClass: SizeClass, made: Claim): void {
  const at = firstFrom(sizeClass, made.start + 1);
  if (sizeClass.claims === NO_CLAIMS) sizeClass.claims = [made];
  else if (at === sizeClass.claims.length) sizeClass.claims.push(made);
  else sizeClass.claims.splice(at, 0, made);
}

/** Releases a claim and those after it. */
export function release(first: Claim | undefined): void {
  for (let released = first; released !== undefined; released = released.next) {
    const { sizeClass } = released;
    held--;
    if (sizeClass === undefined) {
      const last = unindexed.pop()!;
      last.serial = released.serial;
      if (last !== released) unindexed[last.serial] = last;
      continue;
    }
    const at = firstFrom(sizeClass, released.start, released.serial);
    if (at === sizeClass.first) sizeClass.first++;
    else sizeClass.claims.splice(at, 1);
    if (2 * sizeClass.first >= sizeClass.claims.length) {
      sizeClass.claims =
        sizeClass.first === sizeClass.claims.length ? NO_CLAIMS : sizeClass.claims.slice(sizeClass.first);
      sizeClass.first = 0;
    }
  }
}
