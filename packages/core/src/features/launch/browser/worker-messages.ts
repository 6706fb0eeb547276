/** What `launch` and a Web Worker say to each other. */
import type { RankData } from '../reports.js';
import type { TicketParts } from '../../../membership/ticket-parts.js';

/**
 * `launch` knocks until the worker answers, since a message is lost on a worker that has no listener yet.
 * It then sends a port, and all else goes by that.
 */
export type Greeting = { readonly tutti: 'knock' | 'answer' } | { readonly tutti: 'port'; readonly port: MessagePort };

/** The first message to a worker on its port. Each later one is the number of a rank that has ended, or is its pool's. */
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

/** First the name of the lock that the worker holds while it lives, and last that it may be terminated. */
export type WorkerMessage = { readonly lock: string | undefined } | { readonly report: unknown } | 'done';
