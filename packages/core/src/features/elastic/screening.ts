/**
 * Tells a replacement from a rank of a second job that has the same command line: only the first finds its slot empty. The
 * members decide that together, since one of them may not yet have noticed a loss.
 */
import { gatherObject } from '../../api/objects.js';
import { reduceOnAll } from '../../api/whole.js';
import { COLLECTIVES } from '../../runtime/calls/collectives.js';
import type { Context } from '../../runtime/context.js';
import type { Lineage } from './job-state.js';
import { isTaken, SECOND_JOB_ADVICE, withFreeSlots, type Origin } from './origin.js';

interface Report {
  readonly member: Origin | undefined;
  readonly newcomers: readonly { readonly origin?: Origin }[];
}

/** Collective. Refuses the newcomers whose slots are taken, and resolves to how many may be admitted. */
export async function screenNewcomers(
  { lobby, identity }: Lineage,
  among: Context,
  timeoutMs?: number,
): Promise<number> {
  const waiting = lobby?.list() ?? [];
  // A member that takes part in the gather after this was still alive when those newcomers had come.
  await reduceOnAll(among, COLLECTIVES.allReduce, Int32Array.of(0), { timeoutMs });
  const own: Report = { member: identity.origin, newcomers: waiting.map(({ origin }) => ({ origin })) };
  const reports = (await gatherObject(among, COLLECTIVES.allGather, own, { timeoutMs })) as Report[];
  const members = reports.map(({ member }) => member);
  for (const { line, origin } of waiting) {
    if (origin?.slot === undefined || origin.slot.mayOverlap || !isTaken(origin, members)) continue;
    const message = `a job is already running at this rendezvous, and its rank ${origin.slot.rank} needs no replacement. ${SECOND_JOB_ADVICE}`;
    lobby!.refuse(line, message);
  }
  const newcomers = reports.flatMap((report) => report.newcomers);
  return withFreeSlots(newcomers, members).length;
}
