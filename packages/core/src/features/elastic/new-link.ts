/** One rank's part in opening the link of a larger world. Members and joiners differ only in how they exchange. */
import type { Link } from '../../backend/link.js';
import { TuttiError } from '../../errors.js';
import { createContext, type FullContext } from '../../membership/create.js';
import { groupOf, startSession } from '../../membership/open-link.js';
import type { ContextAddress } from '../../runtime/notes.js';
import type { Session } from '../../runtime/session.js';
import type { Exchange } from '../../transport/attempt.js';
import type { Endpoint } from './endpoint.js';
import type { JobState } from './job-state.js';
import type { Invitation } from './protocol.js';

export interface NewLink {
  readonly session: Session;
  readonly addresses: readonly ContextAddress[];
}

export interface NewLinkOptions {
  readonly invitation: Invitation;
  /** This rank's number in the larger world. */
  readonly rank: number;
  readonly exchange: Exchange;
  /** Gives up waiting for the backend. */
  readonly signal: AbortSignal;
  /** The members' last exchange, in which each joiner says that it has the link. If that fails, the link is closed again. */
  readonly confirm?: () => Promise<unknown>;
}

const tooLate = (): Promise<never> => Promise.reject(new Error('the link is no longer being opened'));

export async function openNewLink(state: JobState, endpoint: Endpoint, options: NewLinkOptions): Promise<NewLink> {
  const { backend, settings, localRank } = state;
  const { rank, signal } = options;
  const { run, ranks } = options.invitation;
  // The link keeps its exchange. If that led back to the old communicator, no earlier heap would ever be freed.
  let current = options.exchange;
  const plain: Exchange = (value) => current(value);
  const linkNetwork = endpoint.networkFor(
    ranks.map((info) => info.endpoint),
    rank,
    run,
  );
  const visitors = new Set([...ranks.keys()].filter((one) => ranks[one].endpoint.isVisitor));
  const session = state.newSession(() => linkNetwork.close(), visitors);
  const open = async (): Promise<Link> => {
    const { network, hasExited } = linkNetwork;
    const exchange = (await linkNetwork.connect?.(plain)) ?? plain;
    const world = { rank, size: ranks.length, localRank, placement: endpoint.placement, network, hasExited, exchange };
    const group = groupOf(world, settings, false);
    const { refused } = await backend.probe(group);
    if (refused === undefined) return backend.open(group, session);
    throw new TuttiError('ERR_NO_BACKEND', `the job runs on ${backend.name}, which cannot run here: ${refused}`);
  };
  try {
    const addresses = await startSession(session, open(), plain, signal);
    await options.confirm?.();
    linkNetwork.finish(true);
    return { session, addresses };
  } catch (thrown) {
    linkNetwork.finish(false);
    (session.link as Link | undefined)?.close(0).catch(() => undefined);
    session.facts.release();
    throw thrown;
  } finally {
    current = tooLate;
  }
}

/** The communicator of all the ranks of a new link, of which the first `oldSize` were members before. */
export function createGrown({ session, addresses }: NewLink, rank: number, oldSize: number): FullContext {
  const ranks = [...addresses.keys()];
  const parentRanks = ranks.map((one) => (one < oldSize ? one : -1));
  const context = createContext(session, rank, ranks, addresses, parentRanks);
  context.survivors.oldSize = oldSize;
  return context;
}
