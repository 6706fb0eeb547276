/** The options of `init`, as users give them. */
import type { Backend } from '../backend/link.js';
import type { Ticket } from './ticket.js';

/** The way from a page to a job on other machines. `gateway` of `@tutti/web` makes one, for the `join` option. */
export interface Gateway {
  /** The gateway's WebSocket address. */
  readonly url: string;
}

/** The options of `init`. An option overrides its environment variable, and whatever a launcher has set. */
export interface InitOptions {
  /**
   * The backend to use, `'auto'` by default. From a list, the first that every rank can run is chosen. Its variable is
   * `TUTTI_BACKEND`.
   */
  backend?: 'auto' | 'wasm-cpu' | 'ucx' | 'cuda' | Backend | readonly (string | Backend)[];
  /** This rank's number, from 0 to `size - 1`. Its variable is `TUTTI_RANK`. */
  rank?: number;
  /** How many ranks the world has. Its variable is `TUTTI_WORLD_SIZE`. */
  size?: number;
  /**
   * Where the ranks find each other: `tcp://host:port`, `host:port` or `file:///path`. Given a list, a new job starts
   * at the first, and a joining rank tries each. Its variable is `TUTTI_RENDEZVOUS`.
   */
  rendezvous?: string | readonly string[];
  /**
   * The secret that the job's ranks share. A job that goes beyond loopback needs one of at least 16 characters. Its
   * variable is `TUTTI_TOKEN`.
   */
  token?: string;
  /**
   * `'trusted'` declares that nobody else can read or write the network between the hosts. Data then goes unencrypted,
   * and `'auto'` may choose UCX and NCCL. The default is `'untrusted'`. Its variable is `TUTTI_NETWORK`.
   */
  network?: 'trusted' | 'untrusted';
  /**
   * How long each collective may wait: milliseconds, a time such as `'30s'`, or `Infinity`. The default is 300,000. Its
   * variable is `TUTTI_TIMEOUT_MS`.
   */
  timeoutMs?: number | string;
  /** How long to wait for all ranks to join. The default is 60,000 ms. Its variable is `TUTTI_JOIN_TIMEOUT_MS`. */
  joinTimeoutMs?: number | string;
  /**
   * The size of the heap that `alloc` takes from, in bytes or as text such as `'512M'`. The default is 4 GiB, or less
   * under a limit on memory. Its variable is `TUTTI_HEAP_BYTES`.
   */
  heapBytes?: number | string;
  /** The index of the GPU that this rank uses. The default is its local rank. */
  gpu?: number;
  /** A ticket from `createThreadGroup`, which makes this thread a rank of that group. */
  ticket?: Ticket;
  /**
   * Whether the job accepts joining ranks, for `comm.grow` to admit. `join` implies it. Its variable is
   * `TUTTI_ELASTIC`.
   */
  elastic?: boolean;
  /**
   * Whether this rank joins a job that is already running. With `'auto'`, it joins if it finds its own job running, and
   * otherwise starts as usual. A page joins through a `Gateway`. Its variable is `TUTTI_JOIN`.
   */
  join?: boolean | 'auto' | Gateway;
  /** Aborting this signal gives up joining. It has no effect once `init` has resolved. */
  signal?: AbortSignal;
}

const SHARED_OPTIONS = ['backend', 'timeoutMs', 'joinTimeoutMs', 'heapBytes', 'signal'];
export const INIT_ALL_OPTIONS: ReadonlySet<string> = new Set(SHARED_OPTIONS);
const OWN_OPTIONS = ['rank', 'size', 'rendezvous', 'token', 'network', 'gpu', 'ticket', 'elastic', 'join'];
export const INIT_OPTIONS: ReadonlySet<string> = new Set([...SHARED_OPTIONS, ...OWN_OPTIONS]);
