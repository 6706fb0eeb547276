/** Meeting at `tcp://host:port`, where rank 0 listens. */
import { lookup } from 'node:dns/promises';
import type { Address } from '../../backend/network.js';
import { TuttiError } from '../../errors.js';
import { messageOf } from '../../wording.js';
import { deriveKey, type Credentials } from '../network/handshake.js';
import { formatAddress, isLoopback } from './address.js';
import { Guest } from './guest.js';
import { Host } from './host.js';
import {
  attempts,
  deniedError,
  PATIENCE_MS,
  RIVAL_PATIENCE_MS,
  tokenNeededError,
  type Meeting,
  type Search,
} from './meeting.js';

const isWildcard = (host: string): boolean => host === '0.0.0.0' || host === '::';

/** A cluster's DNS may learn a name only after its host has started, so a failed lookup is tried again. */
async function resolve({ host }: Address, search: Search): Promise<string[]> {
  if (isWildcard(host)) return ['127.0.0.1'];
  try {
    // IPv4 first: `localhost` may name ::1 on a host that has no IPv6.
    return (await lookup(host, { all: true })).sort((a, b) => a.family - b.family).map(({ address }) => address);
  } catch (thrown) {
    search.obstacle = `the name ${host} does not resolve (${messageOf(thrown)})`;
    return [];
  }
}

/** Resolves to another rank 0's rendezvous, if that is what holds the port. */
async function host(
  address: Address,
  ip: string,
  credentials: Credentials,
  search: Search,
): Promise<Guest | undefined> {
  const where = formatAddress(address);
  // Debian resolves a host's own name to 127.0.1.1, while other hosts resolve it to a real address.
  const everywhere = credentials.secure && isLoopback(ip);
  const rendezvous = new Host(search.size, where);
  try {
    await rendezvous.listen(everywhere ? undefined : ip, address.port, credentials);
    search.host = rendezvous;
    if (search.over) rendezvous.stopListening();
    return undefined;
  } catch (cause) {
    const { code } = cause as NodeJS.ErrnoException;
    const rival =
      code === 'EADDRINUSE' && (await Guest.knock({ host: ip, port: address.port }, credentials, 0, RIVAL_PATIENCE_MS));
    if (rival instanceof Guest) return rival;
    const why =
      code === 'EADDRINUSE'
        ? `port ${address.port} is taken. Choose another in TUTTI_RENDEZVOUS.`
        : code === 'EADDRNOTAVAIL'
          ? `${ip} is not an address of its host. Name rank 0's host or, behind NAT, give rank 0 tcp://0.0.0.0:${address.port}.`
          : messageOf(cause);
    throw new TuttiError('ERR_RENDEZVOUS', `rank 0 cannot listen at ${where}: ${why}`, { ranks: [0], cause });
  }
}

export async function meetAtAddress(address: Address, search: Search): Promise<Meeting> {
  const { rank, token } = search;
  const where = formatAddress(address);
  const credentials = { key: deriveKey(token, 'rendezvous'), secure: token !== undefined && !isLoopback(address.host) };
  const tries = attempts(search);
  for (;;) {
    await tries.next();
    const ips = await resolve(address, search);
    if (token === undefined && (isWildcard(address.host) || !ips.every(isLoopback))) {
      throw tokenNeededError(`the rendezvous at ${where} is beyond loopback`);
    }
    if (rank === 0 && search.host === undefined && ips.length > 0) {
      const rival = await host(address, ips[0], credentials, search);
      if (rival !== undefined) return { guest: rival, token };
    }
    for (const ip of ips) {
      search.obstacle ||= `${where} does not answer`;
      const guest = await Guest.knock({ host: ip, port: address.port }, credentials, rank, PATIENCE_MS);
      if (guest instanceof Guest) return { guest, token };
      if (guest.fate === 'denied') throw deniedError(rank, where);
      if (guest.fate === 'foreign') {
        throw new TuttiError(
          'ERR_RENDEZVOUS',
          `port ${address.port} of ${address.host} is taken by something other than this job: ${guest.why}.`,
        );
      }
      search.obstacle = `${where} does not answer (${guest.why})`;
    }
  }
}
