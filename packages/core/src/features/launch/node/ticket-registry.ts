/**
 * Tickets for threads that must form their world anew: a pool's after each loss, and a program's after a loss during its
 * start. A set of tickets is good until a thread ends, or gives its ticket up.
 */
import { randomUUID } from 'node:crypto';
import type { News } from '../../../membership/news.js';
import { makeTickets, ThreadTable, type TicketParts } from '../../../membership/ticket-parts.js';

interface Request {
  /** The thread would also start in a world that lacks the ranks which have ended. */
  readonly mayLack: boolean;
  readonly answer: (ticket: TicketParts | undefined) => void;
}

export class TicketRegistry {
  /** Some thread has been in a world. A smaller one must then never start afresh. */
  hasFormed = false;
  /** The threads that are in a world now. No start can succeed meanwhile. */
  private readonly busy = new Set<number>();
  private readonly job = randomUUID();
  /** By rank, the ticket that each running thread was started with. Its table tells of that thread's end. */
  private readonly first = new Map<number, TicketParts>();
  /** By rank, the newest set of tickets. It is stale once one of their threads has ended or has given its ticket up. */
  private latest = new Map<number, TicketParts>();
  private isStale = false;
  private readonly handedOut = new Set<number>();
  private readonly requests = new Map<number, Request>();

  constructor(private readonly size: number) {}

  /** A ticket for each of these ranks, in a world of only them. */
  issue(ranks: readonly number[] = [...Array(this.size).keys()]): TicketParts[] {
    const threadTable = new SharedArrayBuffer(ThreadTable.bytes(ranks.length));
    const tickets = makeTickets(ranks.length, () => ({ threadTable, job: this.job }));
    this.latest = new Map(ranks.map((rank, i) => [rank, tickets[i]]));
    return tickets;
  }

  /** A ticket that only tells a thread its rank, and admits it to no world. */
  blankTicket(rank: number): TicketParts {
    const threadTable = new SharedArrayBuffer(ThreadTable.bytes(this.size));
    return { rank, size: this.size, job: this.job, threadTable, ports: [], transfer: [] };
  }

  started(ticket: TicketParts): void {
    this.first.set(ticket.rank, ticket);
    if (this.latest.get(ticket.rank) === ticket) this.handedOut.add(ticket.rank);
  }

  heard(rank: number, news: News): void {
    this.hasFormed = true;
    if (news === 'joined') this.busy.add(rank);
    if (news === 'left' && this.busy.delete(rank)) this.serve();
  }

  ended(rank: number): void {
    this.busy.delete(rank);
    for (const ticket of [this.first.get(rank), this.latest.get(rank)])
      if (ticket !== undefined) new ThreadTable(ticket.threadTable).markExited(ticket.rank);
    this.first.delete(rank);
    this.requests.delete(rank);
    this.isStale = true;
  }

  ask(rank: number, request: Request): void {
    if (this.handedOut.has(rank) && !this.isStale) {
      // The thread has given its ticket up, so the others must not wait for it in that world. Its first ticket is left
      // unmarked, because a mark there says that the thread itself has ended.
      const ticket = this.latest.get(rank)!;
      if (ticket !== this.first.get(rank)) new ThreadTable(ticket.threadTable).markExited(ticket.rank);
      this.isStale = true;
    }
    this.requests.set(rank, request);
    this.serve();
  }

  /** Answers the requests that can be answered. The launcher also calls it after a thread's end, once any replacement has been started. */
  serve(): void {
    const isShort = this.first.size < this.size;
    if (this.requests.size === 0 || this.busy.size > 0 || (isShort && this.hasFormed)) return;
    if (this.isStale) {
      for (const [rank, { ports }] of this.latest) if (!this.handedOut.has(rank)) ports.forEach((port) => port.close());
      this.issue([...this.first.keys()].sort((a, b) => a - b));
      this.handedOut.clear();
      this.isStale = false;
    }
    for (const [rank, { mayLack, answer }] of this.requests) {
      if (this.handedOut.has(rank)) continue;
      this.handedOut.add(rank);
      this.requests.delete(rank);
      answer(isShort && !mayLack ? undefined : this.latest.get(rank));
    }
  }
}
