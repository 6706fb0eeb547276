/** Groups of Web Workers. They share memory if the page is cross-origin isolated, and otherwise have a port to each other. */
import { TuttiError } from '../../errors.js';
import { makeTickets, ThreadTable, type Registration, type TicketParts } from '../ticket-parts.js';
import { holdLock, watchLock } from './liveness-lock.js';
import { PortNetwork } from './port-network.js';

/** Every pair needs a channel from the start. */
const MAX_PORT_RANKS = 64;

function sharingTickets(size: number): TicketParts[] {
  const exitPorts = Array.from({ length: size }, () => new MessageChannel());
  const threadTable = new SharedArrayBuffer(ThreadTable.bytes(size));
  // The thread that makes the group updates the thread table. No rank could: it may be blocked or computing.
  exitPorts.forEach(({ port2 }, rank) => {
    port2.onmessage = ({ data }: MessageEvent<string | undefined>): void => {
      port2.close();
      watchLock(data, () => new ThreadTable(threadTable).markExited(rank));
    };
  });
  return makeTickets(size, (rank) => ({ threadTable, exitPort: exitPorts[rank].port1 }));
}

function meshTickets(size: number): TicketParts[] {
  if (size > MAX_PORT_RANKS) {
    const message = `a page that is not cross-origin isolated can have ${MAX_PORT_RANKS} ranks, and ${size} were asked for.`;
    throw new TuttiError('ERR_UNSUPPORTED', message);
  }
  const meshes = Array.from({ length: size }, () => new Map<number, MessagePort>());
  for (let rank = 0; rank < size; rank++) {
    for (let peer = 0; peer < rank; peer++) {
      const { port1, port2 } = new MessageChannel();
      meshes[rank].set(peer, port1);
      meshes[peer].set(rank, port2);
    }
  }
  return makeTickets(size, (rank) => ({ threadTable: new ArrayBuffer(ThreadTable.bytes(size)), mesh: meshes[rank] }));
}

export const sharesMemory = (): boolean =>
  typeof SharedArrayBuffer === 'function' && globalThis.crossOriginIsolated !== false;

export function makeThreadGroup(size: number): TicketParts[] {
  return sharesMemory() ? sharingTickets(size) : meshTickets(size);
}

export async function registerThread({ rank, threadTable, exitPort, mesh }: TicketParts): Promise<Registration> {
  const lock = await holdLock();
  exitPort?.postMessage(lock?.name);
  const network = mesh && new PortNetwork(rank, mesh, new ThreadTable(threadTable), lock?.name);
  return {
    network,
    leave(): void {
      network?.close();
      lock?.release();
    },
  };
}
