/** Brings UCX up as a transport: its worker, its first endpoints and its control connections. */
import { TuttiError } from '@tutti/core';
import type { Group, LinkEvents, Member } from '@tutti/core/backend';
import type { Topology, Transport, TransportPart } from '@tutti/core/internal';
import * as C from '../generated/ucp/index.js';
import { loadLibrary, type Library } from '../ucp/library.js';
import { Pump } from '../ucp/pump.js';
import { Worker, type WorkerOptions } from '../ucp/worker.js';
import { chooseDevices, rdmaPorts } from './devices.js';
import { UcxLink } from './link.js';
import { MESSAGE_BYTES } from './outgoing.js';
import { allowsRdma, allowsSharedMemory, allowsTcp, forbidsHeap } from './sharing.js';

const CONNECT_MS = 60_000;
/**
 * The limit when UCX was chosen automatically. It is shorter, so that TCP still gets its turn within the time for
 * joining.
 */
const AUTOMATIC_CONNECT_MS = 15_000;

/** From this version on, only UCX's newer protocols let a receiver read its sender's memory. */
const FIRST_MINOR_WITH_NEW_PROTOCOLS = 19;
/** From this version on, the name of a transport's own setting starts with the transport's name. */
const FIRST_MINOR_WITH_PREFIXES = 17;
/** Room for UCX's own headers in a segment of its TCP. */
const HEADROOM_BYTES = 1024;
/** UCX's TCP takes a shorter message by its quickest path, which needs no request. */
const ZERO_COPY_BYTES = 8000;

function optionsFor({ minor }: Library, peers: number, devices: string | undefined): WorkerOptions {
  const hasRdma = devices !== 'lo' && allowsRdma() && rdmaPorts().length > 0;
  return {
    features: C.UCP_FEATURE_AM | C.UCP_FEATURE_WAKEUP,
    peers,
    // UCX warns of a setting for a transport that is not in use.
    settings: {
      // Without this setting, asking for peer errors silently trades shared memory for TCP.
      ...(allowsSharedMemory() && { MM_ERROR_HANDLING: 'y' }),
      ...(allowsTcp() && {
        [`${minor < FIRST_MINOR_WITH_PREFIXES ? '' : 'TCP_'}RX_SEG_SIZE`]: String(MESSAGE_BYTES + HEADROOM_BYTES),
      }),
      // Left to themselves, the newer protocols copy a long message and write it to TCP 8 KiB at a time. RDMA would
      // register each message that is not copied, so there UCX decides.
      ...(!hasRdma && { ZCOPY_THRESH: String(ZERO_COPY_BYTES) }),
      PROTO_ENABLE: minor >= FIRST_MINOR_WITH_NEW_PROTOCOLS ? 'y' : 'n',
      KEEPALIVE_INTERVAL: '1s',
      // The receiver reads a rendezvous message, so that once it has begun the sender is not needed.
      RNDV_SCHEME: 'get_zcopy',
      ...(devices !== undefined && { NET_DEVICES: devices }),
    },
  };
}

/**
 * With peer errors, UCX reads across processes only if this variable tells it that stale reads do no harm. They do none
 * here, as a transfer counts only once its commit has come.
 */
const STALE_READS = 'UCX_CMA_MEMORY_INVALIDATE';
/** How many links of this thread are opening with that variable set for them. */
let opening = 0;

/** UCX 1.13 takes the settings of its memory domains only from the environment. The user's own value wins. */
async function prepared<T>(open: () => Promise<T>): Promise<T> {
  if (opening === 0 && process.env[STALE_READS] !== undefined) return open();
  if (opening++ === 0) process.env[STALE_READS] = 'y';
  try {
    return await open();
  } finally {
    if (--opening === 0) delete process.env[STALE_READS];
  }
}

/** Throws unless a link could open here. UCX shows what it makes of its variables only when a worker is made. */
export function tryWorker(library: Library, { size, network }: Member & Partial<Group>): void {
  new Worker(library, optionsFor(library, size, network?.spansHosts ? undefined : 'lo')).destroy();
}

/** Once each side has heard the other, no later message waits for a busy peer to accept a connection. */
async function greet(link: UcxLink, pump: Pump, group: Group, ranks: readonly number[]): Promise<void> {
  const unsent = new Set(ranks);
  for (const rank of ranks) link.peer(rank).greet(() => unsent.delete(rank));
  const missing = (): number[] => ranks.filter((rank) => unsent.has(rank) || !link.peer(rank).hasSpoken);
  const isLost = (rank: number): boolean => link.peer(rank).address === 0;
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
  const pump = new Pump(new Worker(library, optionsFor(library, size, await chooseDevices(group))));
  let opened: UcxLink | undefined;
  // Peers may need this worker's answers while this rank waits for something else. Before there is a link, though, their first
  // message would be dropped.
  const serving = setInterval(() => opened && pump.progress(), 1);
  try {
    const link = new UcxLink(group, topology, pump, await group.exchange(pump.worker.address()), events);
    opened = link;
    const first = [...new Set([...neighbours, ...topology.localRanks])].filter((other) => other !== rank);
    await greet(link, pump, group, first);
    const peers = (first.length > 0 ? first : [rank]).map((other) => link.peer(other));
    const transports = [...new Set(peers.flatMap((peer) => peer.transports))].sort().join(', ');
    await link.openControl();
    return {
      details: detailsOf(library, transports),
      progress: pump,
      watch: (other) => void link.peer(other),
      shareHeap: link.shareHeap.bind(link),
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
  prepared,
  open,
};
