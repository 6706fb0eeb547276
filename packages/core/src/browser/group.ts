/** Groups of Web Workers. They share memory if the page is cross-origin isolated, and otherwise have a port to each other. */
import { TuttiError } from '../errors.js';
import { makeTickets, Roster, type Attendance, type TicketParts } from '../start/ticket-parts.js';
import { holdLock, watchLock } from './life-lock.js';
import { PortNetwork } from './port-network.js';

/** Every pair needs a channel from the start. */
const MAX_PORT_RANKS = 64;

function sharingTickets(size: number): TicketParts[] {
  const lifelines = Array.from({ length: size }, () => new MessageChannel());
  const roster = new SharedArrayBuffer(Roster.bytes(size));
  // The group's maker keeps the roster, as a rank may be blocked or computing.
  lifelines.forEach(({ port2 }, rank) => {
    port2.onmessage = ({ data }: MessageEvent<string | undefined>): void => {
      port2.close();
      watchLock(data, () => new Roster(roster).markExited(rank));
    };
  });
  return makeTickets(size, (rank) => ({ roster, lifeline: lifelines[rank].port1 }));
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
  return makeTickets(size, (rank) => ({ roster: new ArrayBuffer(Roster.bytes(size)), mesh: meshes[rank] }));
}

export function makeThreadGroup(size: number): TicketParts[] {
  const shares = typeof SharedArrayBuffer === 'function' && globalThis.crossOriginIsolated !== false;
  return shares ? sharingTickets(size) : meshTickets(size);
}

export async function attend({ rank, roster, lifeline, mesh }: TicketParts): Promise<Attendance> {
  const lock = await holdLock();
  lifeline?.postMessage(lock?.name);
  const network = mesh && new PortNetwork(rank, mesh, new Roster(roster), lock?.name);
  return {
    network,
    leave(): void {
      network?.close();
      lock?.release();
    },
  };
}
