/**
 * What a rank and its progress thread say to each other. Commands go one way and events the other, each in a queue of
 * records. A command's first number is the rank's number for its communicator. A buffer is two numbers: its address in the
 * heap and its length.
 */
import type { Group } from '../../backend/group.js';
import type { HeapTies, Topology } from '../../backend/parts.js';
import type { ErrorRecord } from '../../errors.js';
import { QUEUE_BYTES, type RecordReader } from './records.js';

export enum Command {
  /** A note: the reply or 0, the world rank, and the receiver's number for the communicator. */
  Post,
  /** A transfer: the reply, the world rank, its number for the communicator, the key, whether it is eager, a buffer. */
  Send,
  Recv,
  /** JSON of the route. The thread drops all that it has of the communicator, and replies to none of it. */
  Cancel,
  /** Connects to a world rank, so that its end is noticed. */
  Watch,
  Check,
  /** The thread sets `Word.Settled` to this number, once it has done the commands before it. */
  Settle,
  /** As `Settle`, but the thread also waits until what those commands sent has left. */
  Flush,
  /** Closes the transport. Its number says how long to wait for unsent data. */
  Close,
  /** The thread relays the questions of `tutti status` from now on: JSON of the world's id. */
  Relay,
  /**
   * The thread takes on a communicator: JSON of the route, and of the hosts' first ranks. It must come before any
   * command below.
   */
  Adopt,
  /** A note from a world rank, which reached the rank before the thread had adopted its communicator. */
  Deliver,
  /** JSON of a plan and its slot. */
  Plan,
  /** A collective: the reply, its plan's slot, its round, whether the thread moves its data, the input, the output. */
  Call,
  /** A buffer that gets a flag for each rank which has begun the oldest call. */
  Arrivals,
  /** A long message: its receiver, tag, dtype and count, then the reply, the offer, a buffer. */
  Offer,
  /** A receive has matched an offer: the reply, the rank, the offer, its bytes, and a buffer if it is in the heap. */
  Fetch,
  /** The rank has copied out a message that the thread held: its sender and its offer. */
  Release,
  /** A receive that no message has matched yet: its serial, sender, tag, dtype and capacity. */
  Expect,
  Unexpect,
  /** The thread serves a window: its number, its dtype, a buffer. Without a buffer, it stops. */
  Window,
}

export enum Event {
  /** The world rank and the communicator, then the note. */
  Note,
  /** The world rank, then JSON of its departure. */
  Gone,
  /** Ends a command: its reply, three numbers, and perhaps JSON. */
  Reply,
  /** The communicator, then JSON of an error. */
  Failed,
}

/** How a `Fetch` has ended: in its buffer; at an address in the heap; or not at all, as the thread has no room. */
export enum Fetched {
  InPlace,
  Held,
  Declined,
}

export interface Reply extends Pick<RecordReader, 'value'> {
  readonly a: number;
  readonly b: number;
  readonly c: number;
}

/** The address that stands for no buffer. An address below it is `NO_BUFFER - serial`, and names a `SentBuffer`. */
export const NO_BUFFER = -1;

/** A staged buffer that the heap had no room for. It comes by the port, and not as a view, whose every element Deno would inspect. */
export interface SentBuffer {
  readonly serial: number;
  readonly buffer: ArrayBufferLike;
  readonly byteOffset: number;
  readonly byteLength: number;
}

/** The words that both threads use. Those that change often lie on cache lines of their own. */
export enum Word {
  ThreadSleeps = 0,
  /** How the rank is sleeping, as a `Sleep`. */
  RankSleeps = 32,
  /** Changes whenever the rank yields its core while it waits. */
  RankWaits = 64,
  Settled = 96,
  /** The thread has events that the queue has no room for. */
  WantsRoom,
  HasEnded,
  /** The KiB of copies that both threads hold. */
  StagedKiB,
  /** Held by the thread that is serving an access to a window. */
  WindowLock = 128,
}

/** How a rank sleeps: on its word, or on its heap's doorbell, since its host's other ranks may wake it too. */
export enum Sleep {
  Awake,
  OnWord,
  OnDoorbell,
}

export const WORDS = 160;
export const [COMMANDS_AT, EVENTS_AT, SHARED_BYTES] = [4 * WORDS, 4 * WORDS + QUEUE_BYTES, 4 * WORDS + 2 * QUEUE_BYTES];

/** What a progress thread starts with, besides the heap. */
export interface ThreadStart {
  readonly shared: SharedArrayBuffer;
  readonly port: MessagePort;
  readonly group: Omit<Group, 'exchange' | 'hasExited' | 'network'>;
  /** What the platform needs to make the job's connections. */
  readonly network: unknown;
  readonly topology: Topology;
  /** The URL of a module that exports the `transport`. Without one it is TCP. */
  readonly module: string | undefined;
  readonly ties: HeapTies | undefined;
}

/** What goes by the port while the transport opens and closes. */
export type FromThread =
  | { readonly exchange: unknown }
  | { readonly opened: Readonly<Record<string, string>> }
  | { readonly failed: ErrorRecord }
  | { readonly closed: true };
export type ToThread = { readonly values: unknown[] } | { readonly stop: true };
