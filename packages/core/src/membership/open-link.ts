/** What a new world and a grown one share in opening a backend's link. */
import { platform } from '#platform';
import type { Group } from '../backend/group.js';
import type { Link } from '../backend/link.js';
import { TuttiError } from '../errors.js';
import type { ContextAddress } from '../runtime/notes.js';
import { neighboursOf } from '../runtime/peers.js';
import type { Session } from '../runtime/session.js';
import type { Exchange } from '../transport/attempt.js';
import { reserveSeat } from '../transport/internals.js';
import { messageOf } from '../wording.js';
import type { Bootstrap } from './bootstrap.js';
import type { Settings } from './settings.js';
import { untilAborted } from './timing.js';

type World = Pick<Bootstrap, 'rank' | 'size' | 'localRank' | 'placement' | 'network' | 'exchange' | 'hasExited'>;

/** The world as a backend is shown it. `automatic` says that the user has not named the backend. */
export function groupOf(world: World, settings: Settings, automatic: boolean): Group {
  const { rank, size, localRank, placement, network, exchange, hasExited } = world;
  return {
    rank,
    size,
    localRank,
    placement,
    network,
    gpu: settings.gpu ?? localRank,
    heapBytes: settings.heapBytes,
    automatic,
    needsProtection: placement === 'processes' && settings.backends === 'auto' && settings.network !== 'trusted',
    neighbours: neighboursOf(rank, size),
    exchange,
    hasExited,
  };
}

/**
 * Starts `session` on the link that is being opened, and resolves to what each rank has reserved for the first communicator.
 * If that fails, the caller closes the session's link, where it has one.
 */
export async function startSession(
  session: Session,
  opening: Promise<Link>,
  exchange: Exchange,
  signal: AbortSignal,
): Promise<ContextAddress[]> {
  const link = await untilAborted(signal, opening).catch((thrown: unknown) => {
    opening.then((late) => late.close(0)).catch(() => undefined);
    throw thrown;
  });
  session.start(link);
  const all = await exchange({ seat: reserveSeat(link), ...platform.status?.introduce() });
  session.world = { id: all.find(({ id }) => id)?.id ?? '', hosts: all.map(({ host }) => host ?? 'a browser') };
  return all.map(({ seat }) => ({ context: 0, seat }));
}

export function startError(rank: number, cause: unknown): TuttiError {
  if (cause instanceof TuttiError) return cause;
  const message = `the backend could not start on rank ${rank}: ${messageOf(cause)}`;
  return new TuttiError('ERR_NO_BACKEND', message, { ranks: [rank], cause });
}
