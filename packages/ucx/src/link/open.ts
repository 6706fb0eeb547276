/** Brings a rank's link up: its worker, its first endpoints, its lifelines and its host's heap. */
import { TuttiError } from '@tutti/core';
import type { Group, Link, LinkEvents, Member } from '@tutti/core/backend';
import { connectTcp } from '@tutti/wasm-cpu/host';
import * as C from '../generated/ucp/index.js';
import type { Library } from '../ucp/library.js';
import { Pump } from '../ucp/pump.js';
import { Worker, type WorkerOptions } from '../ucp/worker.js';
import { chooseDevices } from './devices.js';
import { openHostHeap } from './host-heap.js';
import { UcxLink } from './link.js';
import { ownIdentity } from './processes.js';

const CONNECT_MS = 60_000;
/** Where TCP comes next, it must get its turn within the time for joining. */
const AUTOMATIC_CONNECT_MS = 15_000;
/** By 1.22, UCX has put and get only in the newer protocols, which lack atomics. */
const LAST_MINOR_WITH_RMA = 20;

function optionsFor(peers: number, devices: string | undefined): WorkerOptions {
  // UCX 1.13 warns of a setting for a transport that is not in use.
  const mayShareMemory = /^$|\^|all|sm|shm|mm|sysv|posix|xpmem/.test(process.env.UCX_TLS ?? '');
  return {
    features:
      C.UCP_FEATURE_AM |
      C.UCP_FEATURE_TAG |
      C.UCP_FEATURE_RMA |
      C.UCP_FEATURE_AMO32 |
      C.UCP_FEATURE_AMO64 |
      C.UCP_FEATURE_WAKEUP,
    peers,
    settings: {
      // Without it, asking for peer errors silently trades shared memory for TCP.
      ...(mayShareMemory && { MM_ERROR_HANDLING: 'y' }),
      // The newer protocols have no atomics on an endpoint with peer errors.
      PROTO_ENABLE: 'n',
      KEEPALIVE_INTERVAL: '1s',
      // The receiver reads each long transfer, so that once it has begun the sender is not needed.
      RNDV_THRESH: '1024',
      RNDV_SCHEME: 'get_zcopy',
      ...(devices !== undefined && { NET_DEVICES: devices }),
    },
    // With peer errors, UCX reads across processes only if told that stale reads do no harm. Commits see to that.
    defaults: { CMA_MEMORY_INVALIDATE: 'y' },
  };
}

function readSharing(): boolean {
  const value = process.env.TUTTI_UCX_SHARED_HEAP?.trim() ?? '';
  if (value === '' || value === '0' || value === '1') return value !== '0';
  throw new Error(`TUTTI_UCX_SHARED_HEAP must be 0 or 1, but is '${value}'`);
}

/** Throws unless a link could open here. UCX shows what it makes of its variables only when a worker is made. */
export function tryWorker(library: Library, { size, network }: Member & Partial<Group>): void {
  readSharing();
  new Worker(library, optionsFor(size, network?.spansHosts ? undefined : 'lo')).destroy();
}

/** Once each side has heard the other, no later message waits for a busy peer to accept a connection. */
async function greet(link: UcxLink, pump: Pump, group: Group, ranks: readonly number[]): Promise<void> {
  const unsent = new Set(ranks);
  for (const rank of ranks) link.peer(rank).greet(() => unsent.delete(rank));
  const missing = (): number[] => ranks.filter((rank) => unsent.has(rank) || !link.peer(rank).hasSpoken);
  const isLost = (rank: number): boolean => link.peer(rank).ep === undefined;
  await pump.until(
    () => missing().length === 0 || missing().some(isLost),
    group.automatic ? AUTOMATIC_CONNECT_MS : CONNECT_MS,
    () => link.check(),
  );
  const [first] = [...missing().filter(isLost), ...missing()];
  if (first === undefined) return;
  const message = `UCX could not connect rank ${group.rank} to rank ${first}. Check UCX_TLS and UCX_NET_DEVICES, or name the backend wasm-cpu.`;
  throw new TuttiError('ERR_NO_BACKEND', message, { ranks: [first] });
}

function whyNotShare(link: UcxLink, group: Group): string | undefined {
  if (!readSharing()) return 'TUTTI_UCX_SHARED_HEAP is 0';
  if (link.mates.length === 1) return 'no other rank is on this host';
  const others = link.mates.filter((rank) => rank !== group.rank);
  return others.every((rank) => link.peer(rank).sharesMemory) ? undefined : 'UCX does not use shared memory here';
}

export async function openUcxLink(library: Library, group: Group, events: LinkEvents): Promise<Link> {
  const { rank, size, network, placement, neighbours } = group;
  const pump = new Pump(new Worker(library, optionsFor(size, await chooseDevices(group))));
  let link: UcxLink | undefined;
  // Peers may need this worker's answers while this rank waits for something else. Before the link has set its handler,
  // though, UCX would drop their first message, and 1.13 would crash on it.
  const serving = setInterval(() => link && pump.progress(), 1);
  try {
    const cards = await group.exchange({ address: pump.worker.address(), identity: ownIdentity() });
    const opened = (link = new UcxLink(group, pump, cards, events));
    const first = [...new Set([...neighbours, ...link.mates])].filter((other) => other !== rank);
    await greet(link, pump, group, first);
    const host = await openHostHeap(library, group, link.mates, whyNotShare(link, group));
    const peers = (first.length > 0 ? first : [rank]).map((other) => opened.peer(other));
    const isLocal = link.mates.length === size && peers.every((peer) => peer.isLocal);
    const transports = [...new Set(peers.flatMap((peer) => peer.transports))].sort().join(', ');
    // Over TCP, UCX imitates them with messages, and aborts a target that cannot answer because its peer has died.
    link.hasRma = await group.exchange(library.minor <= LAST_MINOR_WITH_RMA && !transports.includes('tcp/'));
    const capabilities = {
      blocking: placement !== 'thread' || size === 1,
      backgroundProgress: false,
      passiveTarget: host.members.length === size || (isLocal && link.hasRma.every(Boolean)),
    };
    link.settle(host, capabilities, { ucx: library.version, library: library.path, transports, heap: host.account });
    const lifelineEvents = {
      note: (from: number, _: number, bytes: Uint8Array) => opened.promised(from, bytes),
      expects: () => false,
      gone: opened.liveness.suspect.bind(opened.liveness),
    };
    link.lifelines = network && (await connectTcp(group, network, host.heap, lifelineEvents));
    return link;
  } catch (error) {
    await (link?.close(0) ?? pump.destroy());
    throw error;
  } finally {
    clearInterval(serving);
  }
}
