/**
 * Tells a replacement from a rank of a second job that has the same command line: only a replacement finds its slot empty.
 * The members decide that together, since one of them may not yet have noticed a loss.
 */
import { gatherObject } from '../../api/objects.js';
import { reduceOnAll } from '../../api/whole.js';
import { TuttiError } from '../../errors.js';
import { refuse } from '../../membership/connection.js';
import { COLLECTIVES } from '../../runtime/calls/collectives.js';
import type { Context } from '../../runtime/context.js';
import type { JobState } from './job-state.js';
import { isTaken, SECOND_JOB_ADVICE, withFreeSlots, type Origin } from './origin.js';

interface Report {
  readonly member: Origin | undefined;
  readonly joiners: readonly { readonly origin?: Origin }[];
}

/** Collective. Refuses the joiners whose slots are taken, and resolves to how many may be admitted. */
export async function screenJoiners(
  { queue, identity }: JobState,
  among: Context,
  timeoutMs?: number,
): Promise<number> {
  const waiting = queue?.list() ?? [];
  // This is a barrier. A member that takes part in the gather after it was still alive once those joiners had come.
  await reduceOnAll(among, COLLECTIVES.allReduce, Int32Array.of(0), { timeoutMs });
  const own: Report = { member: identity.origin, joiners: waiting.map(({ origin }) => ({ origin })) };
  const reports = (await gatherObject(among, COLLECTIVES.allGather, own, { timeoutMs })) as Report[];
  const members = reports.map(({ member }) => member);
  for (const { connection, origin } of waiting) {
    if (origin?.slot === undefined || origin.slot.mayOverlap || !isTaken(origin, members)) continue;
    const message = `a job is already running at this rendezvous, and its rank ${origin.slot.rank} needs no replacement. ${SECOND_JOB_ADVICE}`;
    refuse(connection, new TuttiError('ERR_RENDEZVOUS', message));
  }
  const joiners = reports.flatMap((report) => report.joiners);
  return withFreeSlots(joiners, members).length;
}
