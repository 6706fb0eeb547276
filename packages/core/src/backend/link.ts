/** What a backend provides. Core owns validation, order, matching, handles, timeouts and failure. */
import type { DType } from '../data/dtypes.js';
import type { TuttiError } from '../errors.js';
import type { KernelOp } from '../data/ops/reduction.js';
import type { DeviceLink } from './device-link.js';
import type { Group, Member } from './group.js';

/** A way to move and reduce data. Pass one to `init`, or in Node name its package. */
export interface Backend {
  readonly name: string;
  /** `open` may be called again, for a larger world, while an earlier link is still open. `comm.grow` needs that. */
  readonly canGrow?: boolean;
  /** Says whether this rank can run it. It must leave nothing open: another backend may be chosen. */
  probe(self: Member): Promise<{ refused?: string }>;
  /** Called on every rank of the world once all have chosen this backend. */
  open(group: Group, events: LinkEvents): Promise<Link>;
}

/** What a communicator can do on its backend. */
export interface Capabilities {
  /** `waitSync` works. */
  readonly blocking: boolean;
  /** A collective or message that has started goes on while its rank computes. */
  readonly backgroundProgress: boolean;
  /** One-sided access finishes while its target computes. */
  readonly passiveTarget: boolean;
}

/** Called once, after all writes have stopped, and perhaps before the call that took it returns. */
export type Done = (error?: TuttiError) => void;

/** One communicator's addresses. Each rank numbers its own communicators, so a split needs no global agreement. */
export interface Route {
  readonly rank: number;
  /** The world rank of each member. */
  readonly members: readonly number[];
  /** The number by which each member knows the communicator. */
  readonly contexts: readonly number[];
}

/** A link's calls into core. Ranks are world ranks. */
export interface LinkEvents {
  /** `bytes` is valid only during the call. */
  note(from: number, context: number, bytes: Uint8Array): void;
  /** Whether data that arrives for a communicator ahead of its receive is worth keeping. */
  expects(context: number): boolean;
  /** Reported after everything that the rank sent, and again only if a silent one turns out to have exited. */
  gone(rank: number, departure: Departure): void;
}

/** How a rank has gone. */
export interface Departure {
  /** It closed its link; it ended without doing so; or it cannot be reached and may still be running. */
  readonly how: 'left' | 'exited' | 'silent';
  /** Finishes a sentence that starts with the rank's name. */
  readonly why: string;
}

/** One rank's connection to the whole world. All its communicators share it. */
export interface Link {
  readonly capabilities: Capabilities;
  readonly memory: HostMemory;
  /** What `comm.selection.details` shows, such as a library's version and the transports in use. */
  readonly details?: Readonly<Record<string, string>>;
  /** Where the backend has memory of its own outside the host's. */
  readonly deviceLink?: DeviceLink;
  /** Present where progress must be polled for. It makes `waitSync` possible. */
  readonly progress?: Progress;
  /**
   * Sends `head` and `body`, copied at once and together under `MAX_NOTE_BYTES`, as one note. Notes need no receive
   * and arrive in order. `done` is called once the note would outlive this rank.
   */
  post(to: number, context: number, head: Uint8Array, body: Uint8Array, done?: Done): void;
  /**
   * Transfers to and from a member of `route` match in order for each `key` (below 2^30) and have equal lengths.
   * With `eager`, on both sides, a send may finish before its receive is posted, and core bounds how much is sent so.
   * Without it, none does.
   */
  send(route: Route, to: number, key: number, eager: boolean, bytes: Uint8Array, done: Done): void;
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
  block(ms: number): void;
  /** Calls `wake` from the event loop once woken, without keeping the process alive. */
  wait(wake: () => void): void;
}

/** What a fold computes. */
export interface FoldSpec {
  readonly dtype: DType;
  readonly op: KernelOp;
  /** Target k gets the reduction of sources 0 to k. Otherwise every target gets that of all sources. */
  readonly prefixes: boolean;
  /** What `avg` divides by. */
  readonly ranks: number;
  /** For `preMulSum`, 8 bytes for each source, starting with its scalar in the accumulator's type. */
  readonly scales: Uint8Array | undefined;
}

/** The backend's fastest host memory, and its kernels. */
export interface HostMemory {
  /** Zeroed, for the user, and valid after the link has closed. Throws `ERR_OUT_OF_MEMORY`. */
  alloc(bytes: number): Uint8Array;
  free(block: Uint8Array): void;
  /** Not zeroed, for core. It never reuses what the user freed, and may still write to. */
  borrow(bytes: number): Uint8Array;
  giveBack(block: Uint8Array): void;
  /** Operands have equal lengths and lie in any memory. A target may be a source. */
  fold(spec: FoldSpec, sources: readonly Uint8Array[], targets: readonly Uint8Array[]): void;
}
