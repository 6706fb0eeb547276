/**
 * Finds the addresses at which a job's ranks meet. The name by which ssh reaches a host may mean nothing to the other hosts,
 * and a host may have many addresses. So one agent listens, and the others try its addresses until all have reached it.
 */
import { formatAddress } from '../../../../transport/node/address.js';
import type { RemoteHost } from './remote-host.js';

async function findAddress(host: RemoteHost, all: readonly RemoteHost[], token: string): Promise<string | Error> {
  const { connection } = host;
  const [port, described] = await Promise.all([
    connection.ask('listen', token),
    Promise.all(all.map((one) => one.connection.ask('describe'))),
  ]);
  const { identity, addresses } = described[all.indexOf(host)];
  const others = all.filter((_, i) => described[i].identity !== identity);
  const obstacles: string[] = [];
  let found: string | undefined;
  for (const ip of others.length === 0 ? ['127.0.0.1'] : addresses) {
    const answers = await Promise.all(others.map((other) => other.connection.ask('reach', { host: ip, port }, token)));
    const failed = answers.findIndex((why) => why !== undefined);
    if (failed < 0) {
      found = formatAddress({ host: ip, port });
      break;
    }
    obstacles.push(`${others[failed].name} cannot reach it at ${ip} (${answers[failed]})`);
  }
  await connection.ask('release');
  const why = obstacles.join(', and ') || 'It has only loopback';
  return (
    found ??
    new Error(
      `${host.name} has no address that all the hosts can reach. ${why}. Hosts must reach each other on any port.`,
    )
  );
}

/**
 * Resolves to a list with an address on each of the first `count` hosts. Ranks start at the first address, and a
 * replacement finds the job by the others if the first host has been lost.
 */
export async function findRendezvous(all: readonly RemoteHost[], count: number, token: string): Promise<string> {
  const found = await Promise.all(all.slice(0, count).map((host) => findAddress(host, all, token)));
  if (found[0] instanceof Error) throw found[0];
  return found.filter((address) => typeof address === 'string').join();
}
