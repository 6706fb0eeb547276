/** The start of a new world: its ranks find each other, choose a backend and open it. */
import { platform } from '#platform';
import type { Backend, Link } from '../backend/link.js';
import type { Selection } from '../backend/selection.js';
import type { ContextAddress } from '../runtime/notes.js';
import type { Session } from '../runtime/session.js';
import { Trace } from '../runtime/trace.js';
import { attempt, whyNotOpened, type Exchange } from '../transport/attempt.js';
import { abortedError, localBootstraps, type Bootstrap } from './bootstrap.js';
import { createContext, type FullContext } from './create.js';
import { groupOf, startError, startSession } from './open-link.js';
import { agreeOnCandidates, selectBackend } from './select-backend.js';
import type { Settings } from './settings.js';
import { bootstrapThread } from './thread-bootstrap.js';

/** The steps of a start that concern the job as a whole, which may outlive this world by growing. */
export interface StartHooks {
  /** Every rank has arrived. It may throw, to refuse the start. */
  arrived(exchange: Exchange): Promise<void>;
  /** Called for each backend that is tried. The session must release the bootstrap once it has closed. */
  newSession(backend: Backend, selection: Selection, trace: Trace | undefined): Session;
  /** The link has opened on every rank. */
  opened(): void;
}

/** The ticket that the settings give, or else a launcher's. */
export const ticketOf = ({ ticket, rendezvous }: Settings): unknown =>
  ticket === undefined && rendezvous === undefined ? platform.launcherTicket() : ticket;

/** Finds the other ranks: threads by a ticket, processes by a rendezvous, or else none. */
export async function findRanks(settings: Settings): Promise<Bootstrap> {
  const ticket = ticketOf(settings);
  if (ticket !== undefined) return bootstrapThread(ticket, settings);
  return (await platform.joinProcesses(settings)) ?? localBootstraps(1)[0];
}

export async function startWorld(bootstrap: Bootstrap, settings: Settings, hooks: StartHooks): Promise<FullContext> {
  const { rank } = bootstrap;
  const { signal, traceFolder } = settings;
  const group = groupOf(bootstrap, settings, settings.backends === 'auto');
  let session: Session | undefined;
  const closeLink = async (): Promise<void> => {
    const link: Link | undefined = session?.link;
    session = undefined;
    await link?.close(0);
  };
  try {
    if (signal?.aborted) throw abortedError(rank, signal);
    const candidates = await agreeOnCandidates(group, settings);
    await hooks.arrived(bootstrap.exchange);
    const trace = traceFolder === undefined ? undefined : new Trace(traceFolder, rank);
    const addresses = await selectBackend(group, candidates, async (backend, selection, isLast) => {
      const own = hooks.newSession(backend, selection, trace);
      session = own;
      const open = (exchange: Exchange): Promise<ContextAddress[]> =>
        startSession(own, Promise.resolve(backend.open({ ...group, exchange }, own)), exchange, bootstrap.signal);
      if (isLast) return { result: await open(bootstrap.exchange) };
      const outcome = await attempt(bootstrap.exchange, open, whyNotOpened);
      if ('failures' in outcome) await closeLink();
      return outcome;
    });
    hooks.opened();
    bootstrap.finish();
    return createContext(session!, rank, [...addresses.keys()], addresses);
  } catch (cause) {
    const error = startError(rank, cause);
    // The other ranks must learn the cause before they see this rank's link close.
    bootstrap.finish(error);
    await closeLink();
    bootstrap.release();
    throw error;
  }
}
