/** Which ranks share a host. */
import { platform } from '#platform';
import type { Group } from '../backend/group.js';
import type { ProcessIdentity } from '../backend/machine.js';
import type { Topology } from '../backend/parts.js';

/** How many cores a host's ranks have between them. A launcher may give each rank one core, or a quota of its own. */
function coresOf(processes: readonly ProcessIdentity[]): number {
  if (processes.some(({ cores }) => cores === undefined)) return platform.machine.cores();
  const mask = processes.reduce((all, { cores }) => all | BigInt(`0x${cores}`), 0n);
  const quotas = new Map(processes.map(({ quota }) => [quota?.group, quota?.cores ?? Infinity]));
  const allowed = [...quotas.values()].reduce((sum, cores) => sum + cores);
  return Math.min(mask.toString(2).replaceAll('0', '').length, allowed);
}

/** Finds out which ranks share a host. Every rank of the world must call it. */
export async function learnTopology(group: Group, canStartThread: boolean): Promise<Topology> {
  const { machine } = platform;
  const ranks = Array.from({ length: group.size }, (_, rank) => rank);
  if (group.placement !== 'processes')
    return {
      hosts: ranks.map(() => 0),
      localRanks: ranks,
      processes: [],
      isCrowded: group.size > machine.cores(),
      needsProtection: false,
      haveThreads: false,
    };
  // A user's wrapper may have given the group a network of its own, which no other thread can have.
  const hasThread = canStartThread && machine.mayStartThreads() && 'share' in group.network!;
  const processes = await group.exchange({ ...machine.identity(), needsProtection: group.needsProtection, hasThread });
  const firstOn = new Map(processes.map(({ host }, rank) => [host, rank] as const).reverse());
  const hosts = processes.map(({ host }) => firstOn.get(host)!);
  const localRanks = ranks.filter((rank) => hosts[rank] === hosts[group.rank]);
  return {
    hosts,
    localRanks,
    processes,
    isCrowded: localRanks.length > coresOf(localRanks.map((rank) => processes[rank])),
    needsProtection: processes.some((one) => one.needsProtection),
    haveThreads: processes.every((one) => one.hasThread),
  };
}
