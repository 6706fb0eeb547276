import { communicatorOf } from '../communicator/communicator.js';
import type { Communicator } from '../communicator/types.js';
import type { Backend } from '../../backend/link.js';
import { checkInteger } from '../../checks.js';
import { MAX_THREAD_RANKS } from '../../limits.js';
import { localBootstraps } from '../../membership/bootstrap.js';
import { enter, identityOf, withoutInheritedRank } from '../elastic/enter.js';
import { readSettings } from '../../membership/settings.js';
import type { Ticket } from '../../membership/ticket.js';
import { connect } from '../elastic/start.js';

/** Each option overrides its variable, and a launcher's. */
export interface InitOptions {
  /** TUTTI_BACKEND. From a list, the first that every rank can run. */
  backend?: 'auto' | 'wasm-cpu' | 'ucx' | 'cuda' | Backend | readonly (string | Backend)[];
  /** TUTTI_RANK. */
  rank?: number;
  /** TUTTI_WORLD_SIZE. */
  size?: number;
  /** TUTTI_RENDEZVOUS: `tcp://host:port`, `host:port` or `file:///path`. A new job meets at the first of a list, and a newcomer tries each. */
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
  /** TUTTI_ELASTIC: the job accepts newcomers, for `comm.grow` to admit. `join` implies it. */
  elastic?: boolean;
  /** TUTTI_JOIN: this rank is a newcomer to a running job. With `auto` it starts as usual unless it finds its own job running. */
  join?: boolean | 'auto';
  /** Gives up joining. It has no effect once `init` has resolved. */
  signal?: AbortSignal;
}

const SHARED_OPTIONS = ['backend', 'timeoutMs', 'joinTimeoutMs', 'heapBytes', 'signal'];
const INIT_ALL_OPTIONS = new Set(SHARED_OPTIONS);
const OWN_OPTIONS = ['rank', 'size', 'rendezvous', 'token', 'network', 'gpu', 'ticket', 'elastic', 'join'];
export const INIT_OPTIONS: ReadonlySet<string> = new Set([...SHARED_OPTIONS, ...OWN_OPTIONS]);

/** Joins the world that a launcher or the options describe. With neither, gives a world of one. */
export async function init(options?: InitOptions): Promise<Communicator> {
  const settings = withoutInheritedRank(readSettings('init', options, INIT_OPTIONS), options?.join);
  return communicatorOf(await enter(settings, await identityOf(settings), false));
}

/** Makes every rank of a world in the calling thread. Start an operation on all of them before awaiting any. */
export async function initAll(
  size: number,
  options?: Pick<InitOptions, 'backend' | 'timeoutMs' | 'joinTimeoutMs' | 'heapBytes' | 'signal'>,
): Promise<Communicator[]> {
  checkInteger('initAll', 'size', size, 1, MAX_THREAD_RANKS);
  const settings = { ...readSettings('initAll', options, INIT_ALL_OPTIONS), elastic: false };
  return Promise.all(
    localBootstraps(size).map(async (bootstrap) => communicatorOf(await connect(bootstrap, settings))),
  );
}
