/** One rank's part in opening the link of a larger world. Members and newcomers differ only in how they exchange. */
import type { Link } from '../../backend/link.js';
import { TuttiError } from '../../errors.js';
import type { Place } from '../../runtime/notes.js';
import type { Session } from '../../runtime/session.js';
import { reserveSeat } from '../../transport/internals.js';
import type { Bootstrap } from '../../membership/bootstrap.js';
import { groupOf } from '../../membership/group.js';
import type { Invitation } from './protocol.js';
import type { Lineage } from './job-state.js';
import type { Site } from './endpoint.js';
import { untilAborted } from '../../membership/timing.js';

export interface NewLink {
  readonly session: Session;
  readonly places: Place[];
}

const tooLate = (): Promise<never> => Promise.reject(new Error('the link is no longer being opened'));

/**
 * `stop` gives up waiting for the backend. `confirm` is the members' last exchange, in which each newcomer says that it has
 * the link. Every member that gets through that one has it too.
 */
export async function openNewLink(
  lineage: Lineage,
  site: Site,
  { run, seats }: Invitation,
  rank: number,
  given: Bootstrap['exchange'],
  stop: AbortSignal,
  confirm?: () => Promise<unknown>,
): Promise<NewLink> {
  const { backend, settings, localRank } = lineage;
  const cards = seats.map(({ card }) => card);
  // The link keeps its exchange. If that led back to the old communicator, no earlier heap would ever be freed.
  let current = given;
  const plain: Bootstrap['exchange'] = (value) => current(value);
  const reach = site.reach(cards, rank, run);
  const session = lineage.newSession(() => reach.close());
  const open = async (): Promise<Link> => {
    const { network, hasExited } = reach;
    const exchange = (await reach.connect?.(plain)) ?? plain;
    const place = { rank, size: seats.length, localRank, placement: site.placement, network, hasExited, exchange };
    const group = groupOf(place, settings, false);
    const { refused } = await backend.probe(group);
    if (refused === undefined) return backend.open(group, session);
    throw new TuttiError('ERR_NO_BACKEND', `the job runs on ${backend.name}, which cannot run here: ${refused}`);
  };
  const opening = open();
  try {
    const link = await untilAborted(stop, opening);
    session.start(link);
    const reserved = await plain(reserveSeat(link));
    await confirm?.();
    reach.finish(true);
    return { session, places: reserved.map((seat) => ({ context: 0, seat })) };
  } catch (thrown) {
    reach.finish(false);
    opening.then((link) => link.close(0)).catch(() => undefined);
    session.facts.release();
    throw thrown;
  } finally {
    current = tooLate;
  }
}
