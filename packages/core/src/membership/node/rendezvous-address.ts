/** Meeting at `tcp://host:port`, where rank 0 listens. */
import { lookup } from 'node:dns/promises';
import type { Address } from '../../backend/network.js';
import { transient, TuttiError } from '../../errors.js';
import { messageOf } from '../../wording.js';
import type { Credentials } from '../../transport/node/handshake.js';
import { keyOf, mayLeaveHost, tokenNeededError } from '../../transport/node/token.js';
import { formatAddress, isLoopback } from '../../transport/node/address.js';
import { RendezvousClient } from './client.js';
import {
  attempts,
  deniedError,
  CONNECT_TIMEOUT_MS,
  RIVAL_TIMEOUT_MS,
  type Meeting,
  type Search,
} from './rendezvous.js';
import { RendezvousServer } from './rendezvous-server.js';

const isWildcard = (host: string): boolean => host === '0.0.0.0' || host === '::';

/** A live job's doors have the same, so that one can stand at the address of its rendezvous. */
export function credentialsAt(host: string, token: string | undefined): Credentials {
  return { key: keyOf(token, 'rendezvous'), secure: mayLeaveHost(token) && !isLoopback(host) };
}

/** Throws if `host`, which has resolved to `ips`, is beyond loopback and the token is not fit for that. */
export function checkReach(name: string, host: string, ips: readonly string[], token: string | undefined): void {
  if (!mayLeaveHost(token) && (isWildcard(host) || !ips.every(isLoopback)))
    throw tokenNeededError(`the rendezvous at ${name} is beyond loopback`, token);
}

export async function resolveHost(host: string): Promise<string[]> {
  if (isWildcard(host)) return ['127.0.0.1'];
  // IPv4 first: `localhost` may name ::1 on a host that has no IPv6.
  return (await lookup(host, { all: true })).sort((a, b) => a.family - b.family).map(({ address }) => address);
}

/** A cluster's DNS may learn a name only after its host has started, so a failed lookup is tried again. */
async function resolve({ host }: Address, search: Search): Promise<string[]> {
  try {
    return await resolveHost(host);
  } catch (thrown) {
    search.obstacle = `the name ${host} does not resolve (${messageOf(thrown)})`;
    return [];
  }
}

/** Starts rank 0's server. If another rank 0 of this job already holds the port, resolves to a client of that one. */
async function serve(
  address: Address,
  ip: string,
  credentials: Credentials,
  search: Search,
): Promise<RendezvousClient | undefined> {
  const where = formatAddress(address);
  // Debian resolves a host's own name to 127.0.1.1, while other hosts resolve it to a real address.
  const everywhere = credentials.secure && isLoopback(ip);
  const server = new RendezvousServer(search.size, where, search.mayJoin, search.job);
  try {
    await server.listen(everywhere ? undefined : ip, address.port, credentials);
    search.server = server;
    if (search.over) server.stopListening();
    return undefined;
  } catch (cause) {
    const { code } = cause as NodeJS.ErrnoException;
    const rival =
      code === 'EADDRINUSE' &&
      (await RendezvousClient.connect({ host: ip, port: address.port }, credentials, 0, RIVAL_TIMEOUT_MS));
    if (rival instanceof RendezvousClient) return rival;
    // The holder may be a live job's member that is too busy to answer.
    if (rival !== false && search.mayJoin && !['denied', 'foreign'].includes(rival.reason))
      throw transient(
        new TuttiError('ERR_RENDEZVOUS', `port ${address.port} is taken, and its holder does not answer.`),
      );
    const holder =
      rival !== false && rival.reason === 'denied' ? ': a job with another token is already running there' : '';
    const why =
      code === 'EADDRINUSE'
        ? `port ${address.port} is taken${holder}. Choose another in TUTTI_RENDEZVOUS.`
        : code === 'EADDRNOTAVAIL'
          ? `${ip} is not an address of its host. Name rank 0's host or, behind NAT, give rank 0 tcp://0.0.0.0:${address.port}.`
          : messageOf(cause);
    throw new TuttiError('ERR_RENDEZVOUS', `rank 0 cannot listen at ${where}: ${why}`, { ranks: [0], cause });
  }
}

export async function meetAtAddress(address: Address, search: Search): Promise<Meeting> {
  const { rank, token } = search;
  const where = formatAddress(address);
  const credentials = credentialsAt(address.host, token);
  const tries = attempts(search);
  for (;;) {
    await tries.next();
    const ips = await resolve(address, search);
    checkReach(where, address.host, ips, token);
    if (rank === 0 && search.server === undefined && ips.length > 0) {
      const rival = await serve(address, ips[0], credentials, search);
      if (rival !== undefined) return { client: rival, token };
    }
    for (const ip of ips) {
      search.obstacle ||= `${where} does not answer`;
      const client = await RendezvousClient.connect(
        { host: ip, port: address.port },
        credentials,
        rank,
        CONNECT_TIMEOUT_MS,
      );
      if (client instanceof RendezvousClient) return { client, token };
      if (client.reason === 'denied') throw deniedError(rank, where);
      if (client.reason === 'foreign') {
        throw new TuttiError(
          'ERR_RENDEZVOUS',
          `port ${address.port} of ${address.host} is taken by something other than this job: ${client.why}.`,
        );
      }
      search.obstacle = `${where} does not answer (${client.why})`;
    }
  }
}
