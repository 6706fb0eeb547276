/** The world, as a backend sees it while it opens. */
import type { Network } from './network.js';

/** What a backend is told of one rank. */
export interface Member {
  /** This rank's number in the world. */
  readonly rank: number;
  /** How many ranks the world has. */
  readonly size: number;
  /** This rank's number among the ranks of its host. */
  readonly localRank: number;
  /** Whether the ranks all share one thread, are threads of one process, or are processes. */
  readonly placement: 'thread' | 'threads' | 'processes';
  /** The index of the GPU that this rank should use. */
  readonly gpu: number;
  /** The size that the user wants for a WebAssembly heap, if any. */
  readonly heapBytes?: number;
  /**
   * Whether the backend is being tried without the user having named it. It should then refuse where a later candidate
   * would serve better.
   */
  readonly automatic?: boolean;
  /**
   * The user has neither named this backend nor declared the network trusted. Processes must then reach each other only
   * through `network`, which proves the job's token, and encrypts between hosts.
   */
  readonly needsProtection?: boolean;
}

/** The world, as a backend sees it while it opens. */
export interface Group extends Member {
  /** Gives every rank every rank's value: by structured clone among threads, as JSON among processes. Only within `open`. */
  exchange<T>(value: T): Promise<T[]>;
  /** Among threads: whether a rank's thread has ended. */
  hasExited(rank: number): boolean;
  /** Among processes: authenticated connections. */
  readonly network: Network | undefined;
  /** The ranks that this one talks to in every collective. A link that connects lazily should reach these at once. */
  readonly neighbours: readonly number[];
}
