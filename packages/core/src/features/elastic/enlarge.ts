/** The members' side of a `grow`, up to its agreement: they wait for joiners, choose among them, and open a link with those. */
import { platform } from '#platform';
import { gatherObject } from '../../api/objects.js';
import { reduceOnAll } from '../../api/whole.js';
import { MAX_RANKS, MAX_THREAD_RANKS } from '../../limits.js';
import { randomId } from '../../membership/random-id.js';
import { pause } from '../../membership/timing.js';
import { COLLECTIVES } from '../../runtime/calls/collectives.js';
import type { Context } from '../../runtime/context.js';
import { Admission, type LargerLink, type StepLimits } from './admission.js';
import type { JobState } from './job-state.js';
import { withFreeSlots } from './origin.js';
import type { JoinerConnection, RankInfo } from './protocol.js';
import { screenJoiners } from './screening.js';

/** How often the members count the joiners while there are too few. */
const COUNT_MS = 20;
/** How many attempts may fail once the wait for joiners is over. */
const MOST_LATE_FAILURES = 3;

export interface GrowRequest extends StepLimits {
  /** How many joiners to wait for. Without it, whoever is waiting is admitted. */
  readonly ranks: number | undefined;
  /** How long to wait for them. */
  readonly waitMs: number;
}

/** What a member tells the others once it has pinged its joiners. */
interface MemberReport {
  readonly member: RankInfo;
  readonly joiners: readonly RankInfo[];
  /** A random name for the attempt. Rank 0's is used. */
  readonly run: string;
}

/** A joiner, with its member's rank and its index in that member's report. */
interface Chosen extends RankInfo {
  readonly member: number;
  readonly index: number;
}

/** Resolves to how many joiners wait, once there are enough or some member's time is up. */
async function waitForJoiners(
  state: JobState,
  among: Context,
  { ranks, timeoutMs }: GrowRequest,
  deadline: number,
): Promise<{ waiting: number; isLate: boolean }> {
  for (;;) {
    const own = Int32Array.of(state.waiting, Number(platform.now() >= deadline), Number(state.endpoint === undefined));
    const sums = (await reduceOnAll(among, COLLECTIVES.allReduce, own, { timeoutMs })) as Int32Array;
    const [queued, late, notListening] = sums;
    if (notListening > 0 && ranks !== undefined && among.rank === 0)
      platform.warn(
        'grow: nobody can come, as this job does not accept joining ranks. Give every rank `elastic: true` or TUTTI_ELASTIC=1.',
      );
    if (notListening > 0) return { waiting: 0, isLate: true };
    const waiting = queued === 0 ? 0 : await screenJoiners(state, among, timeoutMs);
    if (late > 0 || waiting >= (ranks ?? 0)) return { waiting, isLate: late > 0 || ranks === undefined };
    await pause(COUNT_MS);
  }
}

/**
 * Chooses up to `most` joiners, in the order of their new ranks. Those of one host are adjacent, as collectives in two
 * levels need, and keep the order that their launcher gave them. Visitors come last.
 */
function choose(reports: readonly MemberReport[], most: number): Chosen[] {
  const all = withFreeSlots(
    reports.flatMap(({ joiners }, member) => joiners.map((info, index) => ({ ...info, member, index }))),
    reports.map(({ member }) => member.origin),
  );
  const hosts = [reports.at(-1)!.member, ...all].map(({ endpoint }) => endpoint.host);
  const hostOrder = ({ endpoint }: RankInfo): number =>
    endpoint.isVisitor ? hosts.length : hosts.indexOf(endpoint.host);
  return all.slice(0, most).sort((a, b) => hostOrder(a) - hostOrder(b) || (a.rank ?? 0) - (b.rank ?? 0));
}

/** Members keep their local ranks. A joiner keeps its launcher's if that is free on its host, or gets the lowest that is. */
function withLocalRanks(ranks: readonly RankInfo[]): RankInfo[] {
  const taken = new Set<string>();
  return ranks.map(({ endpoint, origin, localRank: wanted }) => {
    // A visitor is alone on its own machine.
    if (endpoint.isVisitor) return { endpoint, localRank: 0 };
    const isTaken = (localRank: number): boolean => taken.has(`${localRank} ${endpoint.host}`);
    let localRank = wanted === undefined || isTaken(wanted) ? 0 : wanted;
    while (isTaken(localRank)) localRank++;
    taken.add(`${localRank} ${endpoint.host}`);
    return { endpoint, origin, localRank };
  });
}

/** Collective. Opens a link among the ranks of `among` and the joiners that come, or resolves to nothing if none does. */
export async function enlarge(state: JobState, among: Context, request: GrowRequest): Promise<LargerLink | undefined> {
  const { ranks, timeoutMs } = request;
  const deadline = platform.now() + request.waitMs;
  let lateFailures = 0;
  while (ranks !== 0 && lateFailures < MOST_LATE_FAILURES) {
    const { waiting, isLate } = await waitForJoiners(state, among, request, deadline);
    if (waiting === 0) return undefined;
    const endpoint = state.endpoint!;
    const queue = state.queue!;
    const room = (endpoint.placement === 'threads' ? MAX_THREAD_RANKS : MAX_RANKS) - among.size;
    const wanted = Math.min(ranks ?? room, room);
    const joiners = await queue.takeLive();
    const uninvited = new Set(joiners);
    try {
      const own: MemberReport = {
        member: { endpoint: endpoint.info(), localRank: state.localRank, origin: state.identity.origin },
        joiners: joiners.map(({ info }) => info),
        run: randomId(),
      };
      const reports = (await gatherObject(among, COLLECTIVES.allGather, own, { timeoutMs })) as MemberReport[];
      const chosen = choose(reports, wanted);
      if (chosen.length === 0 && (isLate || room === 0)) return undefined;
      if (!isLate && chosen.length < wanted) continue;
      const invited = new Map<number, JoinerConnection>();
      for (const [i, { member, index }] of chosen.entries()) {
        if (member !== among.rank) continue;
        invited.set(among.size + i, joiners[index].connection);
        uninvited.delete(joiners[index]);
      }
      const all = withLocalRanks([...reports.map(({ member }) => member), ...chosen]);
      const invitation = { run: reports[0].run, oldSize: among.size, ranks: all };
      const link = await new Admission(state, among, request, invitation, invited).run();
      if (link !== undefined) return link;
      if (isLate) lateFailures++;
    } finally {
      for (const { connection } of uninvited) queue.putBack(connection);
    }
  }
  return undefined;
}
