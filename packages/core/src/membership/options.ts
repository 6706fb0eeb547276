/** The options of `init`, as users give them. */
import type { Backend } from '../backend/link.js';
import type { Ticket } from './ticket.js';

/** Each option overrides its variable, and a launcher's. */
export interface InitOptions {
  /** TUTTI_BACKEND. From a list, the first that every rank can run. */
  backend?: 'auto' | 'wasm-cpu' | 'ucx' | 'cuda' | Backend | readonly (string | Backend)[];
  /** TUTTI_RANK. */
  rank?: number;
  /** TUTTI_WORLD_SIZE. */
  size?: number;
  /** TUTTI_RENDEZVOUS: `tcp://host:port`, `host:port` or `file:///path`. A new job starts at the first of a list, and a joining rank tries each. */
  rendezvous?: string | readonly string[];
  /** TUTTI_TOKEN: the job's secret. Required beyond loopback, with at least 16 characters. */
  token?: string;
  /**
   * TUTTI_NETWORK: `trusted` says that nobody else can read or write the network between the hosts. Data then goes
   * unencrypted, and `auto` may take UCX and NCCL. The default is `untrusted`.
   */
  network?: 'trusted' | 'untrusted';
  /** TUTTI_TIMEOUT_MS: for each collective; 300,000 by default; may be Infinity, or have a unit, as in `'30s'`. */
  timeoutMs?: number | string;
  /** TUTTI_JOIN_TIMEOUT_MS: for all ranks to join; 60,000 by default. */
  joinTimeoutMs?: number | string;
  /** TUTTI_HEAP_BYTES: the size of the heap that `alloc` takes from, such as `'512M'`. By default 4 GiB, or less under a limit on memory. */
  heapBytes?: number | string;
  /** The local rank by default. */
  gpu?: number;
  /** From `createThreadGroup`. */
  ticket?: Ticket;
  /** TUTTI_ELASTIC: the job accepts joining ranks, for `comm.grow` to admit. `join` implies it. */
  elastic?: boolean;
  /** TUTTI_JOIN: this rank joins a running job. With `auto` it starts as usual unless it finds its own job running. */
  join?: boolean | 'auto';
  /** Gives up joining. It has no effect once `init` has resolved. */
  signal?: AbortSignal;
}

const SHARED_OPTIONS = ['backend', 'timeoutMs', 'joinTimeoutMs', 'heapBytes', 'signal'];
export const INIT_ALL_OPTIONS: ReadonlySet<string> = new Set(SHARED_OPTIONS);
const OWN_OPTIONS = ['rank', 'size', 'rendezvous', 'token', 'network', 'gpu', 'ticket', 'elastic', 'join'];
export const INIT_OPTIONS: ReadonlySet<string> = new Set([...SHARED_OPTIONS, ...OWN_OPTIONS]);
