/** Growing in Node: by TCP among processes, and by broadcast channels among the threads of one process. */
import { randomUUID } from 'node:crypto';
import { findJoinerRank } from '../../../membership/node/environment.js';
import { launcherLink } from '../../../membership/node/launcher-link.js';
import type { ProcessDetails } from '../../../membership/node/process-bootstrap.js';
import type { Settings } from '../../../membership/settings.js';
import { ticketOf } from '../../../membership/start.js';
import type { TicketParts } from '../../../membership/ticket-parts.js';
import { randomToken } from '../../../transport/node/token.js';
import { variable } from '../../../variables.js';
import type { ElasticPlatform } from '../endpoint.js';
import { ProcessEndpoint } from './process-endpoint.js';
import { ProcessSearch } from './process-search.js';
import { provenanceOfProcess, provenanceOfThread } from './provenance.js';
import { THREAD_SCHEME, ThreadEndpoint } from './thread-endpoint.js';
import { ThreadSearch } from './thread-search.js';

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

  endpointOf({ placement, details }, settings) {
    if (placement === 'threads') return new ThreadEndpoint((details as TicketParts).job ?? randomUUID());
    const { network } = settings;
    const { rendezvousList } = findJoinerRank(settings, process.env);
    if (placement === 'thread') {
      // A world of one has had no rendezvous. Unless it has been told how processes may come, only threads can join it.
      if (rendezvousList.length === 0 && settings.token === undefined) return new ThreadEndpoint(randomUUID());
      const isTokenMadeUp = settings.token === undefined && rendezvousList.some((one) => 'path' in one);
      const token = isTokenMadeUp ? randomToken() : settings.token;
      const secret = randomToken();
      return new ProcessEndpoint({ rendezvousList, token, isTokenMadeUp, secret, spansHosts: false, network });
    }
    const { rendezvous, run, ...others } = details as ProcessDetails;
    return new ProcessEndpoint({
      ...others,
      secret: run,
      network,
      rendezvousList: rendezvousList.length > 0 ? rendezvousList : [rendezvous],
      isTokenMadeUp: others.token !== settings.token,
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
