/** Doors in Node: by TCP among processes, and by channels among the threads of one. */
import { randomUUID } from 'node:crypto';
import type { ElasticPlatform } from '../endpoint.js';
import type { Settings } from '../../../membership/settings.js';
import type { TicketParts } from '../../../membership/ticket-parts.js';
import { ticketOf } from '../start.js';
import { variable } from '../../../variables.js';
import { randomToken } from '../../../transport/node/token.js';
import { launcherLink } from '../../../membership/node/launcher-link.js';
import { placeNewcomer, type Placing } from '../../../membership/node/environment.js';
import { fileOfJob } from '../../../membership/node/rendezvous-file.js';
import { ProcessSearch } from './process-search.js';
import { ProcessSite, type ProcessOrigin } from './process-endpoint.js';
import { provenanceOfProcess, provenanceOfThread } from './provenance.js';
import { ThreadSearch } from './thread-search.js';
import { THREAD_SCHEME, ThreadSite } from './thread-endpoint.js';

/** What the rendezvous leaves in a `Bootstrap`. */
type Met = Omit<ProcessOrigin, 'places' | 'isTokenMadeUp' | 'network'> & Pick<Placing, 'meeting'>;

/** The job that the rendezvous names, if it is the `joinAddress` of a thread. */
function threadJobOf({ rendezvous }: Settings): string | undefined {
  const text = (rendezvous?.[0] ?? variable('TUTTI_RENDEZVOUS') ?? '').trim().toLowerCase();
  return text.startsWith(THREAD_SCHEME) ? text.slice(THREAD_SCHEME.length) : undefined;
}

export const elasticPlatform: ElasticPlatform = {
  provenanceOf(settings) {
    if (ticketOf(settings) === undefined && threadJobOf(settings) === undefined) return provenanceOfProcess(settings);
    return settings.ticket === undefined && settings.rendezvous === undefined ? provenanceOfThread() : {};
  },

  siteOf({ placement, origin }, settings) {
    if (placement === 'threads') return new ThreadSite((origin as TicketParts).job ?? randomUUID());
    const { places } = placeNewcomer(settings, process.env);
    if (placement === 'thread') {
      // A world of one has met nobody. Unless it has been told how processes may come, only threads can.
      if (places.length === 0 && settings.token === undefined) return new ThreadSite(randomUUID());
      const isTokenMadeUp = settings.token === undefined && places.some((place) => 'path' in place);
      const token = isTokenMadeUp ? randomToken() : settings.token;
      return new ProcessSite({ places, token, isTokenMadeUp, spansHosts: false, network: settings.network });
    }
    const { meeting, ...met } = origin as Met;
    return new ProcessSite({
      ...met,
      network: settings.network,
      places: places.length > 0 ? places : ['job' in meeting ? { path: fileOfJob(meeting.job) } : meeting],
      isTokenMadeUp: met.token !== settings.token,
    });
  },

  search(settings, known) {
    const ticket = ticketOf(settings) as TicketParts | undefined;
    const job = ticket === undefined ? threadJobOf(settings) : (ticket?.job ?? '');
    if (job === undefined) return new ProcessSearch(settings, known);
    return new ThreadSearch(job, ticket, settings.ticket === undefined);
  },

  tellLauncher: (news) => launcherLink()?.tell(news),
};
