/**
 * Which job a rank belongs to, and who else may hold that job's state.
 *
 * A start needs a process in every slot, so it shows that no rank which the job started with is running elsewhere. It shows
 * nothing about ranks that were added later. Each member therefore records those before it agrees to admit them, and a
 * replacement inherits its predecessor's record. A world in which no rank has the running job's state may take the job up
 * only once it has every slot, and every added rank that may be running or may hold a newer commit.
 *
 * A pod's replacement inherits nothing. So a job of pods goes on only while it holds a slot, which then no start can fill.
 */
import { platform } from '#platform';
import { transient, TuttiError } from '../../errors.js';
import { messageOf } from '../../wording.js';
import type { Exchange } from '../../transport/attempt.js';
import type { Origin } from './origin.js';

/** What a member tells a joiner, so that it can tell whether this is its job. */
export interface JobName {
  readonly id: string;
  /** The distinct keys of the slots. */
  readonly keys: readonly string[];
  /** Its slots are pods, whose replacements inherit no record. */
  readonly hasPods?: boolean;
}

interface AddedRank {
  readonly name: string;
  /** Set once the job has gone on without it: the job's commit at that time, or 0 if its process has ended. */
  readonly leftAt?: number;
}

/** What a rank knows of a job that it has been in. */
export interface JobRecord {
  /** The job's id. Threads need none, as only the threads of their own launcher can find them. */
  readonly id?: string;
  /** The ranks that were added to the job. The key names an admission, since a rank may be left out and admitted again. */
  readonly added: Readonly<Record<string, AddedRank>>;
  /** The `joinAddress` of other members. They lead to the job even when it has no member left on the host of its rendezvous. */
  readonly addresses?: readonly string[];
}

/** What the platform knows of this rank. */
export interface Provenance {
  /** Threads have no origin. */
  readonly origin?: Origin;
  /** The record of the rank which this one replaces. */
  readonly record?: JobRecord;
  /** Stores a record for this rank's replacement. It must have been written when this returns. */
  store?(record: JobRecord): void;
  /** Stores where the added ranks listen, for a replacement that no launcher hands a record. */
  storeAddedAddresses?(addresses: readonly string[]): void;
}

/** What each rank of a world tells the others when it heals. */
export interface Membership {
  readonly origin: Origin | undefined;
  readonly added: JobRecord['added'];
}

/** A rank remembers no more members' addresses than this, evenly spread over the job. */
const MOST_ADDRESSES = 32;

export interface MemberAddress {
  readonly address: string | undefined;
  readonly isAdded: boolean;
}

function sampleOf(addresses: readonly MemberAddress[]): string[] {
  const stride = Math.ceil(addresses.length / MOST_ADDRESSES);
  return addresses.flatMap(({ address }, i) => (address !== undefined && i % stride === 0 ? [address] : []));
}

function mergeAdded(all: readonly Membership[]): Map<string, AddedRank> {
  const merged = new Map<string, AddedRank>();
  for (const [admission, rank] of all.flatMap(({ added }) => Object.entries(added)))
    if ((rank.leftAt ?? Infinity) <= (merged.get(admission)?.leftAt ?? Infinity)) merged.set(admission, rank);
  return merged;
}

const namesOf = (all: readonly Membership[]): Set<string | undefined> => new Set(all.map(({ origin }) => origin?.name));

/** How many ranks a world lacks before it may take the job up from `commit`, the newest that it holds. */
export function countMissing(all: readonly Membership[], commit: number): number {
  if (all.every(({ origin }) => origin === undefined)) return 0;
  const slots = all.flatMap(({ origin }) => origin?.slot ?? []);
  const emptySlots = (slots.at(0)?.size ?? 1) - new Set(slots.map(({ rank }) => rank)).size;
  const present = namesOf(all);
  const awaited = [...mergeAdded(all).values()].filter(
    ({ name, leftAt = Infinity }) => !present.has(name) && leftAt > commit,
  );
  return emptySlots + new Set(awaited.map(({ name }) => name)).size;
}

export class Identity {
  readonly origin: Origin | undefined;
  /** Known once this rank is a member. */
  job: JobName | undefined;
  /** Some rank of the latest start had been in the job before, or replaces one that had. */
  isRestart = false;
  private record: JobRecord | undefined;

  constructor(private readonly provenance: Provenance = {}) {
    this.origin = provenance.origin;
    this.record = provenance.record;
  }

  /** Whether this rank, or the one that it replaces, has been in a job. */
  get hasJob(): boolean {
    return this.record !== undefined;
  }

  get knowsAddedRanks(): boolean {
    return Object.keys(this.membership.added).length > 0;
  }

  get addresses(): readonly string[] {
    return this.record?.addresses ?? [];
  }

  get membership(): Membership {
    return { origin: this.origin, added: this.record?.added ?? {} };
  }

  /** Whether that job is this rank's own. A rank that has no slot, and has not been in a job yet, accepts any. */
  belongsTo({ id, keys }: JobName): boolean {
    const key = this.origin?.slot?.key;
    return (this.record?.id ?? id) === id && (key === undefined || keys.includes(key));
  }

  /** Agrees on the job's name with the other ranks of a start. Throws if some of them have been in another job. */
  async nameJob(exchange: Exchange): Promise<JobName> {
    const { hasJob, record, origin } = this;
    const slot = origin?.slot;
    const all = await exchange({
      hasJob,
      id: record?.id,
      key: slot?.key,
      command: slot?.command,
      isPod: slot?.mayOverlap,
    });
    const keys = [...new Set(all.flatMap(({ key }) => key ?? []))];
    const prefix = `${keys.reduce((digest, key) => digest ^ BigInt(`0x${key}`), 0n).toString(16)} `;
    const [id = prefix + all[0].command, ...otherIds] = new Set(all.flatMap((one) => one.id ?? []));
    if (otherIds.length > 0 || !id.startsWith(prefix)) {
      const message =
        'ranks of a job that is healing have met those of another here. Give each job its own rendezvous.';
      const error = new TuttiError('ERR_RENDEZVOUS', message);
      throw hasJob ? transient(error) : error;
    }
    this.isRestart = all.some((one) => one.hasJob);
    return { id, keys, hasPods: all.some(({ isPod }) => isPod) };
  }

  /** Whether a world of `all` must wait for a pod before it goes on with the running job. */
  lacksPod(all: readonly Membership[]): boolean {
    return this.job?.hasPods === true && all.every(({ origin }) => origin?.slot === undefined);
  }

  /** This rank is now a member of `job`. */
  entered(job: JobName): void {
    this.job = job;
    this.update(this.membership.added);
  }

  /** Called before the members agree to admit these joiners. `run` is unique to the attempt. */
  admitting(run: string, origins: readonly (Origin | undefined)[]): void {
    const names = origins.flatMap((origin) => (origin === undefined || origin.slot !== undefined ? [] : [origin.name]));
    const admissions = names.map((name, i): [string, AddedRank] => [`${run} ${i}`, { name }]);
    if (names.length > 0) this.update({ ...this.membership.added, ...Object.fromEntries(admissions) });
  }

  /** The job goes on from `commit` with `all` alone. `ended` names the ranks whose processes this one has seen end. */
  wentOn(all: readonly Membership[], commit: number, ended: ReadonlySet<string>): void {
    const present = namesOf(all);
    const added = mergeAdded(all);
    for (const [admission, { name, leftAt = commit }] of added)
      if (!present.has(name)) added.set(admission, { name, leftAt: ended.has(name) ? 0 : leftAt });
    if (added.size > 0) this.update(Object.fromEntries(added));
  }

  /** Records where the other members listen. */
  rememberAddresses(others: readonly MemberAddress[]): void {
    try {
      this.update(this.membership.added, sampleOf(others));
      this.provenance.storeAddedAddresses?.(sampleOf(others.filter(({ isAdded }) => isAdded)));
    } catch (thrown) {
      // A full disk must not end a job that is running.
      platform.warn(`a replacement of this rank may not find its job: ${messageOf(thrown)}`);
    }
  }

  private update(added: JobRecord['added'], addresses = this.addresses): void {
    this.record = { id: this.job!.id, added, addresses };
    this.provenance.store?.(this.record);
  }
}
