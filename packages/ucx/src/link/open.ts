/** Brings UCX up as a transport: its worker, its first endpoints and its control connections. */
import { TuttiError } from '@tutti/core';
import type { Group, LinkEvents, Member } from '@tutti/core/backend';
import type { Topology, Transport, TransportPart } from '@tutti/core/internal';
import * as C from '../generated/ucp/index.js';
import { loadLibrary, type Library } from '../ucp/library.js';
import { Pump } from '../ucp/pump.js';
import { Worker, type WorkerOptions } from '../ucp/worker.js';
import { chooseDevices } from './devices.js';
import { UcxLink } from './link.js';
import { forbidsHeap, readSharing } from './sharing.js';

const CONNECT_MS = 60_000;
/** Where TCP comes next, it must get its turn within the time for joining. */
const AUTOMATIC_CONNECT_MS = 15_000;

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

const detailsOf = ({ version, path }: Library, transports: string): Transport['details'] => ({
  transport: 'ucx',
  ucx: version,
  library: path,
  transports,
});

async function open(group: Group, topology: Topology, events: LinkEvents): Promise<Transport> {
  const { rank, size, neighbours } = group;
  const library = loadLibrary();
  const pump = new Pump(new Worker(library, optionsFor(size, await chooseDevices(group))));
  let opened: UcxLink | undefined;
  // Peers may need this worker's answers while this rank waits for something else. Before the link has set its handler,
  // though, UCX would drop their first message, and 1.13 would crash on it.
  const serving = setInterval(() => opened && pump.progress(), 1);
  try {
    const link = (opened = new UcxLink(group, topology, pump, await group.exchange(pump.worker.address()), events));
    const first = [...new Set([...neighbours, ...topology.mates])].filter((other) => other !== rank);
    await greet(link, pump, group, first);
    const peers = (first.length > 0 ? first : [rank]).map((other) => link.peer(other));
    const transports = [...new Set(peers.flatMap((peer) => peer.transports))].sort().join(', ');
    await link.openControl();
    return {
      details: detailsOf(library, transports),
      progress: pump,
      watch: (other) => void link.peer(other),
      post: link.post.bind(link),
      send: link.send.bind(link),
      recv: link.recv.bind(link),
      cancel: link.cancel.bind(link),
      check: link.check.bind(link),
      close: link.close.bind(link),
    };
  } catch (error) {
    await (opened?.close(0) ?? pump.destroy());
    throw error;
  } finally {
    clearInterval(serving);
  }
}

export const transport: TransportPart = {
  unprotected: 'UCX',
  forbidsHeap,
  unusedDetails: () => detailsOf(loadLibrary(), 'none'),
  module: import.meta.url,
  open,
};
