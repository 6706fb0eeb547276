/** What is inside a ticket. */
import type { Network } from '../backend/network.js';
import type { Ticket } from './ticket.js';

export interface TicketParts extends Ticket {
  /** The threads share one table, unless they have a `mesh`. Each then keeps its own. */
  readonly threadTable: ArrayBufferLike;
  /** In Node, the name by which joining threads find the group. */
  readonly job?: string;
  /** Rank 0 has a port to every other rank, and they have one to it. */
  readonly ports: MessagePort[];
  /** The port by which the thread that made the group learns that this thread has ended. */
  readonly exitPort?: MessagePort;
  /** Where threads share no memory, a port to each other rank. */
  readonly mesh?: ReadonlyMap<number, MessagePort>;
}

/** Only a ticket of Node's launcher can be used again. It needs no exit port and no mesh, as the launcher sees its threads end. */
export function worksOnce({ exitPort, mesh }: TicketParts): boolean {
  return exitPort !== undefined || mesh !== undefined;
}

/** A thread's presence in its group. */
export interface Registration {
  /** Where threads share no memory. */
  readonly network: Network | undefined;
  leave(): void;
}

/** Two words for each rank: whether its thread has ended, and how many times it has called `init`. */
export class ThreadTable {
  private readonly words: Int32Array;

  static bytes(size: number): number {
    return 8 * size;
  }

  constructor(buffer: ArrayBufferLike) {
    this.words = new Int32Array(buffer);
  }

  markExited(rank: number): void {
    Atomics.store(this.words, 2 * rank, 1);
  }

  hasExited(rank: number): boolean {
    return Atomics.load(this.words, 2 * rank) === 1;
  }

  join(rank: number): number {
    return Atomics.add(this.words, 2 * rank + 1, 1) + 1;
  }

  joins(rank: number): number {
    return Atomics.load(this.words, 2 * rank + 1);
  }
}

/** `own` gives the parts that differ by platform. */
export function makeTickets(
  size: number,
  own: (rank: number) => Pick<TicketParts, 'threadTable' | 'job' | 'exitPort' | 'mesh'>,
): TicketParts[] {
  const channels = Array.from({ length: size - 1 }, () => new MessageChannel());
  return Array.from({ length: size }, (_, rank) => {
    const ports = rank === 0 ? channels.map((channel) => channel.port1) : [channels[rank - 1].port2];
    const parts = own(rank);
    const transfer = [...ports, ...(parts.exitPort ? [parts.exitPort] : []), ...(parts.mesh?.values() ?? [])];
    return { rank, size, ports, ...parts, transfer };
  });
}
