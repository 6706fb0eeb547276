/**
 * Which network devices UCX may use. Left to itself it takes every interface, whether or not that reaches the other
 * hosts.
 */
import { readdirSync, readFileSync } from 'node:fs';
import { networkInterfaces } from 'node:os';
import type { Group } from '@tutti/core/backend';

const RDMA = '/sys/class/infiniband';

function namesIn(folder: string): string[] {
  try {
    return readdirSync(folder);
  } catch {
    return [];
  }
}

/** The kernel writes a port's state as a number and a name, such as `4: ACTIVE` or `1: DOWN`. */
function isActive(port: string): boolean {
  try {
    return /\bACTIVE$/.test(readFileSync(`${port}/state`, 'utf8').trim());
  } catch {
    return false;
  }
}

/**
 * The active RDMA ports. UCX works out for itself which of them reach a peer, but it would warn of each port that is
 * down.
 */
export const rdmaPorts = (root = RDMA): string[] =>
  namesIn(root).flatMap((device) =>
    namesIn(`${root}/${device}/ports`)
      .filter((port) => isActive(`${root}/${device}/ports/${port}`))
      .map((port) => `${device}:${port}`),
  );

function interfaceWith(address: string): string | undefined {
  const bare = address.replace(/^::ffff:(?=\d+\.)|%.*$/g, '');
  const found = Object.entries(networkInterfaces()).find(([, all]) =>
    all?.some((one) => !one.internal && one.address === bare),
  );
  // An alias, such as eth0:1, is no device.
  return found?.[0].split(':')[0];
}

/** Returns the value for UCX's NET_DEVICES, or nothing to leave that setting as it is. Every rank must call it. */
export async function chooseDevices(group: Group): Promise<string | undefined> {
  const { spansHosts, route } = group.network ?? {};
  if (!spansHosts) return 'lo';
  // A rank that came by loopback learns from the others by which address they reached its host.
  const reached = await group.exchange(route?.remoteAddress ?? '');
  if (process.env.UCX_NET_DEVICES?.trim()) return undefined;
  const device = [...new Set([route?.localAddress ?? '', ...reached])].map(interfaceWith).find(Boolean);
  return device && [...rdmaPorts(), device].join(',');
}
