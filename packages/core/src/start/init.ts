import { platform } from '#platform';
import { communicatorOf } from '../api/communicator.js';
import type { Communicator } from '../api/types.js';
import type { Group } from '../backend/group.js';
import type { Backend } from '../backend/link.js';
import { checkInteger } from '../checks.js';
import { MAX_THREAD_RANKS } from '../limits.js';
import { createContext } from '../membership/create.js';
import { neighboursOf } from '../runtime/peers.js';
import { Session } from '../runtime/session.js';
import { Trace } from '../runtime/trace.js';
import { abortedError, localBootstraps, type Bootstrap } from './bootstrap.js';
import { Opening, startError } from './opening.js';
import { Candidates } from './select-backend.js';
import { readSettings, type Settings } from './settings.js';
import { ThreadBootstrap } from './thread-bootstrap.js';
import type { Ticket } from './ticket.js';

/** Each option overrides its variable, and a launcher's. */
export interface InitOptions {
  /** TUTTI_BACKEND. From a list, the first that every rank can run. */
  backend?: 'auto' | 'wasm-cpu' | 'ucx' | 'cuda' | Backend | readonly (string | Backend)[];
  /** TUTTI_RANK. */
  rank?: number;
  /** TUTTI_WORLD_SIZE. */
  size?: number;
  /** TUTTI_RENDEZVOUS: `tcp://host:port`, `host:port` or `file:///path`. */
  rendezvous?: string;
  /** TUTTI_TOKEN: the job's secret. Required beyond loopback. */
  token?: string;
  /** TUTTI_TIMEOUT_MS: for each collective; 300,000 by default; may be Infinity. */
  timeoutMs?: number;
  /** TUTTI_JOIN_TIMEOUT_MS: for all ranks to join; 60,000 by default. */
  joinTimeoutMs?: number;
  /** TUTTI_HEAP_BYTES: the size of the heap that `alloc` takes from. By default 4 GiB, or less under a limit on memory. */
  heapBytes?: number;
  /** The local rank by default. */
  gpu?: number;
  /** From `createThreadGroup`. */
  ticket?: Ticket;
  /** Gives up joining. It has no effect once `init` has resolved. */
  signal?: AbortSignal;
}

const SHARED_OPTIONS = ['backend', 'timeoutMs', 'joinTimeoutMs', 'heapBytes', 'signal'];
const INIT_ALL_OPTIONS = new Set(SHARED_OPTIONS);
const INIT_OPTIONS = new Set([...SHARED_OPTIONS, 'rank', 'size', 'rendezvous', 'token', 'gpu', 'ticket']);

/** Joins the world that a launcher or the options describe. With neither, gives a world of one. */
export async function init(options?: InitOptions): Promise<Communicator> {
  const settings = readSettings('init', options, INIT_OPTIONS);
  const ticket =
    settings.ticket === undefined && settings.rendezvous === undefined ? platform.launcherTicket() : settings.ticket;
  const bootstrap = await (ticket === undefined
    ? platform.joinProcesses(settings)
    : ThreadBootstrap.open(ticket, settings));
  return connect(bootstrap ?? localBootstraps(1)[0], settings);
}

/** Makes every rank of a world in the calling thread. Start an operation on all of them before awaiting any. */
export async function initAll(
  size: number,
  options?: Pick<InitOptions, 'backend' | 'timeoutMs' | 'joinTimeoutMs' | 'heapBytes' | 'signal'>,
): Promise<Communicator[]> {
  checkInteger('initAll', 'size', size, 1, MAX_THREAD_RANKS);
  const settings = readSettings('initAll', options, INIT_ALL_OPTIONS);
  return Promise.all(localBootstraps(size).map((bootstrap) => connect(bootstrap, settings)));
}

async function connect(bootstrap: Bootstrap, settings: Settings): Promise<Communicator> {
  const { rank, size, localRank, placement, network } = bootstrap;
  const { signal, timeoutMs, traceFolder, heapBytes, callStacks, gpu = localRank } = settings;
  const group: Group = {
    rank,
    size,
    localRank,
    placement,
    network,
    gpu,
    heapBytes,
    automatic: settings.backends === 'auto',
    neighbours: neighboursOf(rank, size),
    exchange: (value) => bootstrap.exchange(value),
    hasExited: (other) => bootstrap.hasExited(other),
  };
  let opening: Opening | undefined;
  try {
    if (signal?.aborted) throw abortedError(rank, signal);
    const candidates = await Candidates.agree(group, settings.backends);
    const trace = traceFolder === undefined ? undefined : new Trace(traceFolder, rank);
    const facts = { localRank, timeoutMs, callStacks, trace, release: () => bootstrap.release() };
    for (;;) {
      const { backend, selection, isLast } = await candidates.next();
      const session = new Session({ ...facts, selection });
      const outcome = await (opening = new Opening(bootstrap, group, !isLast)).run(backend, session);
      if ('seats' in outcome) {
        bootstrap.finish();
        const places = outcome.seats.map((seat) => ({ context: 0, seat }));
        return communicatorOf(createContext(session, rank, [...places.keys()], places));
      }
      await opening.close();
      candidates.failed(outcome.failures);
    }
  } catch (cause) {
    const error = startError(rank, cause);
    bootstrap.finish(error);
    await opening?.close();
    bootstrap.release();
    throw error;
  }
}
