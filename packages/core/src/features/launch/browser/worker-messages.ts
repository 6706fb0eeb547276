/** What `launch` and a Web Worker say to each other. */
import type { RankData } from '../reports.js';
import type { TicketParts } from '../../../membership/ticket-parts.js';

/**
 * `launch` pings until the worker answers, since a message is lost on a worker that has no listener yet.
 * It then sends a port, which carries every later message.
 */
export type Greeting = { readonly tutti: 'ping' | 'pong' } | { readonly tutti: 'port'; readonly port: MessagePort };

/** The first message to a worker on its port. Each later one is a pool's message, or the number of a rank that has ended. */
export interface WorkerAssignment {
  readonly rank: number;
  /** A pool's rank gets its tickets later. */
  readonly ticket?: TicketParts;
  /** The URL to import, for a worker that has no function of its own. */
  readonly module: string | undefined;
  readonly data: RankData;
  readonly backend: string | undefined;
  readonly timeoutMs: number | undefined;
  readonly heapBytes: number | undefined;
}

/** A worker first sends the name of the lock that it holds while it lives. `done` comes last, and says that it may be terminated. */
export type WorkerMessage = { readonly lock: string | undefined } | { readonly report: unknown } | 'done';
