/** A rendezvous at `tcp://host:port`, where rank 0 listens. */
import type { Address } from '../../backend/network.js';
import { transient, TuttiError } from '../../errors.js';
import { formatAddress } from '../../transport/node/address.js';
import { messageOf } from '../../wording.js';
import { RendezvousServer } from './rendezvous-server.js';
import {
  deniedError,
  dialServer,
  RIVAL_TIMEOUT_MS,
  tries,
  type DialledServer,
  type FoundServer,
  type RendezvousSearch,
} from './rendezvous.js';
import { checkTokenFor, CONNECT_TIMEOUT_MS, credentialsAt, resolveHost } from './socket-connection.js';

/** Starts rank 0's server. If a rank with the same token already holds the port, resolves to a connection to that one. */
async function serve(address: Address, ip: string, search: RendezvousSearch): Promise<DialledServer | undefined> {
  const { port } = address;
  const where = formatAddress(address);
  const server = new RendezvousServer(where, search);
  try {
    await server.listener.listenAtJobAddress(address, ip, search.token);
    search.server = server;
    if (search.signal.aborted) server.stopAdmitting();
    return undefined;
  } catch (cause) {
    const cannotListen = (why: string): TuttiError =>
      new TuttiError('ERR_RENDEZVOUS', `rank 0 cannot listen at ${where}: ${why}`, { ranks: [0], cause });
    const { code } = cause as NodeJS.ErrnoException;
    if (code === 'EADDRNOTAVAIL') {
      throw cannotListen(
        `${ip} is not an address of its host. Name rank 0's host or, behind NAT, give rank 0 tcp://0.0.0.0:${port}.`,
      );
    }
    if (code !== 'EADDRINUSE') throw cannotListen(messageOf(cause));
    const holder = await dialServer({ host: ip, port }, credentialsAt(address.host, search.token), 0, RIVAL_TIMEOUT_MS);
    if ('connection' in holder) return holder;
    // The holder may be a running job's member that is too busy to answer.
    if (search.mayJoin === true && holder.reason !== 'denied' && holder.reason !== 'foreign')
      throw transient(new TuttiError('ERR_RENDEZVOUS', `port ${port} is taken, and its holder does not answer.`));
    const byWhom = holder.reason === 'denied' ? ': a job with another token is already running there' : '';
    throw cannotListen(`port ${port} is taken${byWhom}. Choose another in TUTTI_RENDEZVOUS.`);
  }
}

export async function findAtAddress(address: Address, search: RendezvousSearch): Promise<FoundServer> {
  const { host, port } = address;
  const { rank, token } = search;
  const where = formatAddress(address);
  const credentials = credentialsAt(host, token);
  const nextTry = tries(search.signal);
  for (;;) {
    await nextTry.next();
    // A cluster's DNS may learn a name only after its host has started, so a failed lookup is tried again.
    const ips = await resolveHost(host).catch((thrown: unknown) => {
      search.obstacle = `the name ${host} does not resolve (${messageOf(thrown)})`;
      return [];
    });
    checkTokenFor(where, host, ips, token);
    if (rank === 0 && search.server === undefined && ips.length > 0) {
      const rival = await serve(address, ips[0], search);
      if (rival !== undefined) return { ...rival, token };
    }
    for (const ip of ips) {
      search.obstacle ||= `${where} does not answer`;
      const dialled = await dialServer({ host: ip, port }, credentials, rank, CONNECT_TIMEOUT_MS);
      if ('connection' in dialled) return { ...dialled, token };
      if (dialled.reason === 'denied') throw deniedError(rank, where);
      if (dialled.reason === 'foreign') {
        const message = `port ${port} of ${host} is taken by something other than this job: ${dialled.why}.`;
        throw new TuttiError('ERR_RENDEZVOUS', message);
      }
      search.obstacle = `${where} does not answer (${dialled.why})`;
    }
  }
}
