/** Tickets: what a thread needs to join a world of threads. */
import { platform } from '#platform';
import { checkInteger } from '../checks.js';
import { MAX_THREAD_RANKS } from '../limits.js';

/** Admits one thread to a group, once. Post it with `transfer` as the transfer list, and pass it to `init`. */
export interface Ticket {
  /** The rank that its holder gets. */
  readonly rank: number;
  /** The number of ranks in the group. */
  readonly size: number;
  /** The transfer list to post it with. */
  // eslint-disable-next-line @typescript-eslint/no-explicit-any -- Node and the DOM each have their own type of transfer list
  readonly transfer: any[];
}

/** Tickets for workers that you already have. The calling thread may use one itself. */
export function createThreadGroup(size: number): Ticket[] {
  return platform.makeThreadGroup(checkInteger('createThreadGroup', 'size', size, 1, MAX_THREAD_RANKS));
}
