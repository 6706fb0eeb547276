/** The usual start: the ranks of a new world meet, choose a backend and open it. */
import { platform } from '#platform';
import { createContext, type FullContext } from '../../membership/create.js';
import { Trace } from '../../runtime/trace.js';
import { abortedError, localBootstraps, type Bootstrap } from '../../membership/bootstrap.js';
import { groupOf } from '../../membership/group.js';
import { Identity } from './identity.js';
import { Lineage } from './job-state.js';
import { Opening, startError } from '../../membership/opening.js';
import { Candidates } from '../../membership/select-backend.js';
import type { Settings } from '../../membership/settings.js';
import { ThreadBootstrap } from '../../membership/thread-bootstrap.js';

/** The ticket that the settings give, or else a launcher's. */
export const ticketOf = ({ ticket, rendezvous }: Settings): unknown =>
  ticket === undefined && rendezvous === undefined ? platform.launcherTicket() : ticket;

/** `onMet` is called once every rank has come. */
export async function startWorld(settings: Settings, identity: Identity, onMet?: () => void): Promise<FullContext> {
  const ticket = ticketOf(settings);
  const bootstrap = await (ticket === undefined
    ? platform.joinProcesses(settings)
    : ThreadBootstrap.open(ticket, settings));
  return connect(bootstrap ?? localBootstraps(1)[0], settings, identity, onMet);
}

export async function connect(
  bootstrap: Bootstrap,
  settings: Settings,
  identity = new Identity(),
  onMet?: () => void,
): Promise<FullContext> {
  const { rank, localRank } = bootstrap;
  const { signal, traceFolder } = settings;
  const group = groupOf(bootstrap, settings, settings.backends === 'auto');
  let opening: Opening | undefined;
  try {
    if (signal?.aborted) throw abortedError(rank, signal);
    const candidates = await Candidates.agree(group, settings);
    const job = await identity.meet((value) => group.exchange(value));
    onMet?.();
    const trace = traceFolder === undefined ? undefined : new Trace(traceFolder, rank);
    const site = settings.elastic ? (await platform.elastic?.())?.siteOf(bootstrap, settings) : undefined;
    for (;;) {
      const { backend, selection, isLast } = await candidates.next();
      const lineage = new Lineage(settings, identity, backend, selection, localRank, trace);
      const session = lineage.newSession(() => bootstrap.release());
      const outcome = await (opening = new Opening(bootstrap, group, !isLast)).run(backend, session);
      if ('seats' in outcome) {
        identity.entered(job);
        bootstrap.finish();
        const places = outcome.seats.map((seat) => ({ context: 0, seat }));
        const context = createContext(session, rank, [...places.keys()], places);
        if (site !== undefined && lineage.canGrow) await lineage.openDoor(site);
        return context;
      }
      await opening.close();
      candidates.failed(outcome.failures);
    }
  } catch (cause) {
    const error = startError(rank, cause);
    bootstrap.finish(error);
    await opening?.close();
    bootstrap.release();
    throw error;
  }
}
