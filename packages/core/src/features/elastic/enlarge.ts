/** The members' side of a `grow`, up to its agreement: they wait for newcomers, and open a link with those that answer. */
import { platform } from '#platform';
import { COLLECTIVES } from '../../runtime/calls/collectives.js';
import { gatherObject } from '../../api/objects.js';
import { reduceOnAll } from '../../api/whole.js';
import { MAX_RANKS, MAX_THREAD_RANKS } from '../../limits.js';
import type { Context } from '../../runtime/context.js';
import type { Place } from '../../runtime/notes.js';
import type { Session } from '../../runtime/session.js';
import { Attempt } from './admission.js';
import type { Seat } from './protocol.js';
import type { Lineage } from './job-state.js';
import type { Guest } from './join-queue.js';
import { withFreeSlots, type Origin } from './origin.js';
import { screenNewcomers } from './screening.js';
import { pause } from '../../membership/timing.js';

/** How often the members count the newcomers while there are too few. */
const COUNT_MS = 20;
/** How many attempts may fail once the wait for newcomers is over. */
const MOST_LATE_FAILURES = 3;

export interface GrowthWish {
  readonly ranks: number | undefined;
  readonly waitMs: number;
  /** How long a newcomer may take over one step of opening the link. */
  readonly stepMs: number;
  /** How long a member may take over one. */
  readonly timeoutMs: number;
}

/** A link that every member and newcomer has opened, and that nobody uses yet. */
export interface Enlarged {
  readonly session: Session;
  readonly places: readonly Place[];
  /** Tells the newcomers at this rank's door whether they are in. */
  announce(isAdmitted: boolean): void;
}

/** What a member says after the roll call. */
interface Roll {
  readonly member: Seat | undefined;
  readonly guests: readonly Seat[];
  readonly run: string;
}

/** A guest, by its member and its place among that one's. */
interface Chosen {
  readonly seat: Seat;
  readonly origin?: Origin;
  readonly member: number;
  readonly index: number;
}

/** Resolves to how many newcomers wait, once there are enough or some member's time is up. */
async function waitForNewcomers(
  lineage: Lineage,
  among: Context,
  { ranks, timeoutMs }: GrowthWish,
  deadline: number,
): Promise<{ waiting: number; isLate: boolean }> {
  for (;;) {
    const own = Int32Array.of(lineage.waiting, Number(platform.now() >= deadline), Number(lineage.site === undefined));
    const [knocking, late, doorless] = (await reduceOnAll(among, COLLECTIVES.allReduce, own, {
      timeoutMs,
    })) as Int32Array;
    if (doorless > 0 && ranks !== undefined && among.rank === 0)
      platform.warn(
        'grow: nobody can come, as this job does not accept newcomers. Give every rank `elastic: true` or TUTTI_ELASTIC=1.',
      );
    if (doorless > 0) return { waiting: 0, isLate: true };
    const waiting = knocking === 0 ? 0 : await screenNewcomers(lineage, among, timeoutMs);
    if (late > 0 || waiting >= (ranks ?? 0)) return { waiting, isLate: late > 0 || ranks === undefined };
    await pause(COUNT_MS);
  }
}

/** Those of one host are adjacent, as collectives in two levels need, and in the order that their launcher gave them. */
function choose(rolls: readonly Roll[], most: number): Chosen[] {
  const all = withFreeSlots(
    rolls.flatMap(({ guests }, member) => guests.map((seat, index) => ({ seat, origin: seat.origin, member, index }))),
    rolls.map(({ member }) => member!.origin),
  );
  const hosts = [rolls.at(-1)!.member!, ...all.map(({ seat }) => seat)].map(({ card }) => card.host);
  const byHost = (a: Seat, b: Seat): number => hosts.indexOf(a.card.host) - hosts.indexOf(b.card.host);
  return all.slice(0, most).sort((a, b) => byHost(a.seat, b.seat) || (a.seat.rank ?? 0) - (b.seat.rank ?? 0));
}

/** Members keep their local ranks. A newcomer keeps its launcher's if that is free on its host, or gets the lowest that is. */
function withLocalRanks(seats: readonly Seat[]): Seat[] {
  const taken = new Set<string>();
  return seats.map((seat) => {
    const key = (localRank: number): string => `${localRank} ${seat.card.host}`;
    let { localRank } = seat;
    if (localRank === undefined || taken.has(key(localRank)))
      for (localRank = 0; taken.has(key(localRank));) localRank++;
    taken.add(key(localRank));
    return { ...seat, localRank };
  });
}

export async function enlarge(lineage: Lineage, among: Context, wish: GrowthWish): Promise<Enlarged | undefined> {
  const { ranks, timeoutMs } = wish;
  const deadline = platform.now() + wish.waitMs;
  for (let lateFailures = 0; ranks !== 0 && lateFailures < MOST_LATE_FAILURES;) {
    const { waiting, isLate } = await waitForNewcomers(lineage, among, wish, deadline);
    if (waiting === 0) return undefined;
    const [site, lobby] = [lineage.site!, lineage.lobby!];
    const room = (site.placement === 'threads' ? MAX_THREAD_RANKS : MAX_RANKS) - among.size;
    const unused = new Set<Guest>(await lobby.callRoll());
    const guests = [...unused];
    try {
      const own: Roll = {
        member: { card: site.card(), localRank: lineage.localRank, origin: lineage.identity.origin },
        guests: guests.map(({ seat }) => seat),
        run: crypto.randomUUID(),
      };
      const rolls = (await gatherObject(among, COLLECTIVES.allGather, own, { timeoutMs })) as Roll[];
      const chosen = choose(rolls, Math.min(ranks ?? room, room));
      if (chosen.length === 0 && (isLate || room === 0)) return undefined;
      if (!isLate && chosen.length < Math.min(ranks!, room)) continue;
      const seats = withLocalRanks([...rolls.map(({ member }) => member!), ...chosen.map(({ seat }) => seat)]);
      const invited = chosen.flatMap(({ member, index }, i) =>
        member === among.rank && unused.delete(guests[index]) ? [[among.size + i, guests[index].line] as const] : [],
      );
      const invitation = { run: rolls[0].run, founders: among.size, seats };
      const enlarged = await new Attempt(lineage, among, wish, invitation, new Map(invited)).run();
      if (enlarged !== undefined) return enlarged;
      if (isLate) lateFailures++;
    } finally {
      for (const { line } of unused) lobby.putBack(line);
    }
  }
  return undefined;
}
