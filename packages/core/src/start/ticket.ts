/** Tickets: what a thread needs to join a world of threads. */
import { platform } from '#platform';
import { checkInteger } from '../checks.js';
import { MAX_THREAD_RANKS } from '../limits.js';

/** Admits one thread to a group, once. Post it with `transfer` as the transfer list, and pass it to `init`. */
export interface Ticket {
  readonly rank: number;
  readonly size: number;
  // eslint-disable-next-line @typescript-eslint/no-explicit-any -- Node and the DOM each have their own type of transfer list
  readonly transfer: any[];
}

export interface TicketParts extends Ticket {
  readonly roster: SharedArrayBuffer;
  /** Rank 0 has a port to every other rank, and they have one to it. */
  readonly ports: MessagePort[];
  /** Closes when its thread ends. A launcher's ticket has none, as the launcher sees that itself, and it can be used again. */
  readonly lifeline: MessagePort | undefined;
}

/** Two shared words for each rank: whether its thread has ended, and how many times it has called `init`. */
export class Roster {
  private readonly words: Int32Array;

  constructor(buffer: SharedArrayBuffer) {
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

export function makeTickets(size: number, lifelines?: readonly MessagePort[]): TicketParts[] {
  const roster = new SharedArrayBuffer(8 * size);
  const channels = Array.from({ length: size - 1 }, () => new MessageChannel());
  return Array.from({ length: size }, (_, rank) => {
    const ports = rank === 0 ? channels.map((channel) => channel.port1) : [channels[rank - 1].port2];
    const lifeline = lifelines?.[rank];
    return {
      rank,
      size,
      roster,
      ports,
      lifeline,
      transfer: lifeline === undefined ? [...ports] : [...ports, lifeline],
    };
  });
}

/** Tickets for workers that you already have. The calling thread may use one itself. */
export function createThreadGroup(size: number): Ticket[] {
  checkInteger('createThreadGroup', 'size', size, 1, MAX_THREAD_RANKS);
  const channels = Array.from({ length: size }, () => new MessageChannel());
  const tickets = makeTickets(
    size,
    channels.map((channel) => channel.port1),
  );
  platform.watchThreads(
    tickets[0].roster,
    channels.map((channel) => channel.port2),
  );
  return tickets;
}
