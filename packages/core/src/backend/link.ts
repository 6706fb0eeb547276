/** What a backend provides. Core owns validation, order, matching, handles, timeouts and failure. */
import type { DType } from '../data/dtypes.js';
import type { TuttiError } from '../errors.js';
import type { KernelOp } from '../data/ops/reduction.js';
import type { DeviceLink } from './device-link.js';
import type { Group, Member } from './group.js';

/** A way to move and reduce data. Pass one to `init`, or in Node name its package. */
export interface Backend {
  /** The backend's name, which `comm.backend` gives and errors show. */
  readonly name: string;
  /**
   * Whether `open` may be called again, for a larger world, while an earlier link is still open. `comm.grow` needs
   * that.
   */
  readonly canGrow?: boolean;
  /** Says whether this rank can run it. It must leave nothing open: another backend may be chosen. */
  probe(self: Member): Promise<{ refused?: string }>;
  /** Called on every rank of the world once all have chosen this backend. */
  open(group: Group, events: LinkEvents): Promise<Link>;
}

/** What a communicator can do on its backend. */
export interface Capabilities {
  /** Whether a handle's `waitSync` works. */
  readonly blocking: boolean;
  /** Whether a collective or message that has started goes on while its rank computes. */
  readonly backgroundProgress: boolean;
  /** Whether a one-sided access finishes while its target computes. */
  readonly passiveTarget: boolean;
}

/**
 * Reports the end of a link's operation. Call it once, after all writes have stopped. It may be called before the
 * method that was given it returns.
 */
export type Done = (error?: TuttiError) => void;

/** One communicator's addresses. Each rank numbers its own communicators, so a split needs no global agreement. */
export interface Route {
  /** This rank's number in the communicator. */
  readonly rank: number;
  /** The world rank of each member. */
  readonly members: readonly number[];
  /** The number by which each member knows the communicator. */
  readonly contexts: readonly number[];
}

/** A link's calls into core. Ranks are world ranks. */
export interface LinkEvents {
  /** Delivers a note that a peer has posted. `bytes` need be valid only during the call. */
  note(from: number, context: number, bytes: Uint8Array): void;
  /** Whether data that arrives for a communicator ahead of its receive is worth keeping. */
  expects(context: number): boolean;
  /**
   * Reports that a rank has gone. Call it after delivering everything that the rank sent, and a second time only if a
   * silent rank turns out to have exited.
   */
  gone(rank: number, departure: Departure): void;
}

/** How a rank has gone. */
export interface Departure {
  /**
   * `'left'` if it closed its link, `'exited'` if it ended without doing so, and `'silent'` if it cannot be reached and
   * may still be running.
   */
  readonly how: 'left' | 'exited' | 'silent';
  /** The reason, in words that finish a sentence which starts with the rank's name. */
  readonly why: string;
}

/** One rank's connection to the whole world. All its communicators share it. */
export interface Link {
  /** What communicators on this link can do. */
  readonly capabilities: Capabilities;
  /** The link's host memory and its reduction kernels. */
  readonly memory: HostMemory;
  /** What `comm.selection.details` shows, such as a library's version and the transports in use. */
  readonly details?: Readonly<Record<string, string>>;
  /** Present if the backend has a device, with memory outside the host's. */
  readonly deviceLink?: DeviceLink;
  /** Present where progress must be polled for. It makes `waitSync` possible. */
  readonly progress?: Progress;
  /**
   * Sends `head` and `body`, copied at once and together under `MAX_NOTE_BYTES`, as one note. Notes need no receive
   * and arrive in order. `done` is called once the note would outlive this rank.
   */
  post(to: number, context: number, head: Uint8Array, body: Uint8Array, done?: Done): void;
  /**
   * Sends `bytes` to a member of `route`. Sends and receives match in order for each `key`, which is below 2^30, and
   * have equal lengths. If `eager` is set, which it is on both sides or on neither, the send may finish before its
   * receive is posted, and core bounds how much is sent that way. Otherwise it must not.
   */
  send(route: Route, to: number, key: number, eager: boolean, bytes: Uint8Array, done: Done): void;
  /** Receives the matching `send` of a member of `route` into `into`. */
  recv(route: Route, from: number, key: number, eager: boolean, into: Uint8Array, done: Done): void;
  /** Drops a communicator's transfers without calling them back. Afterwards none writes, and no peer gets changed bytes. */
  cancel(route: Route): void;
  /** Looks for lost ranks. Called several times a second while anything is pending. */
  check?(): void;
  /** Tells peers that this rank has left, waiting at most `drainMs` for them to take what is still unsent. */
  close(drainMs: number): Promise<void>;
  /**
   * Present on Tutti's own links, and opaque. It lets core use a shared heap directly. A link that wraps one of them may
   * copy it, to keep that speed, or leave it out, so that all traffic passes through `post`, `send` and `recv`.
   */
  readonly internals?: unknown;
}

/** A note, head and body together, is shorter than this. */
export const MAX_NOTE_BYTES = 2 ** 20;

/** How core drives a link that must be polled. */
export interface Progress {
  /** How long to poll before sleeping: 0 where that would keep a peer off its core. */
  readonly spinMs: number;
  /** Lets another thread have this core, if one wants it. Where a rank may not spin, it does this before it sleeps. */
  readonly giveWay?: () => void;
  /** Moves whatever can move, and returns whether anything did. */
  poll(): boolean;
  /** Asks peers to wake this rank from now on. Core polls once more, and only then blocks or waits. */
  arm(): void;
  /** Blocks this thread until a peer wakes it, or for at most `ms` milliseconds. */
  block(ms: number): void;
  /** Calls `wake` from the event loop once woken, without keeping the process alive. */
  wait(wake: () => void): void;
}

/** What a fold computes. */
export interface FoldSpec {
  /** The type of the elements. */
  readonly dtype: DType;
  /** How the elements are combined. */
  readonly op: KernelOp;
  /**
   * If set, target k gets the reduction of sources 0 to k. Otherwise every target gets the reduction of all sources.
   */
  readonly prefixes: boolean;
  /** What `avg` divides by. */
  readonly ranks: number;
  /** For `preMulSum`, 8 bytes for each source, starting with its scalar in the accumulator's type. */
  readonly scales: Uint8Array | undefined;
}

/** The backend's fastest host memory, and its kernels. */
export interface HostMemory {
  /**
   * Allocates zeroed memory for the user, which stays valid after the link has closed. It throws `ERR_OUT_OF_MEMORY` if
   * there is no room.
   */
  alloc(bytes: number): Uint8Array;
  /** Frees a block from `alloc`. */
  free(block: Uint8Array): void;
  /**
   * Lends core some scratch memory, which need not be zeroed. It must not reuse memory that the user has freed, since
   * the user may still write there.
   */
  borrow(bytes: number): Uint8Array;
  /** Takes back a block from `borrow`. */
  giveBack(block: Uint8Array): void;
  /**
   * Reduces `sources`, from left to right, into `targets`. All have the same length, and may lie in any memory. A
   * target may also be a source.
   */
  fold(spec: FoldSpec, sources: readonly Uint8Array[], targets: readonly Uint8Array[]): void;
}
