/** What a pool and its ranks say to each other, and what they need of a platform to say it. */
import type { TuttiError } from '../../errors.js';
import type { Packed } from '../../data/objects/format.js';
import type { InitOptions } from '../init/init.js';

/** A batch of records is sent bare, unless it has attachments. */
export type Batch = Uint8Array | ({ readonly type: 'batch' } & Packed);

/** A batch as a message, and what to transfer with it. */
export function batchOf(bytes: Uint8Array, attached: Packed['attached']): [Batch, object[]] {
  return [
    attached === undefined ? bytes : { type: 'batch', bytes, attached },
    bytes.buffer instanceof ArrayBuffer ? [bytes.buffer] : [],
  ];
}

/** A pool's ranks form a new world, or `generation`, after each loss. */
export type ToRank =
  | Batch
  | {
      readonly type: 'join';
      readonly generation: number;
      readonly options: InitOptions;
      /** The timeout of the set-up's collectives, in which a rank may wait for another that is still loading its data. */
      readonly setUpTimeoutMs: number;
      /** Whether results may hold the user's shared memory. */
      readonly sharesMemory: boolean;
    }
  /**
   * A call to all. Each `epoch` has a communicator of its own. With `relayed` bytes, only rank 0 gets the record, and
   * broadcasts it.
   */
  | { readonly type: 'all'; readonly epoch: number; readonly record?: Packed; readonly relayed?: number }
  /** The call that has this epoch's communicator is over for its caller. */
  | { readonly type: 'cancel'; readonly epoch: number }
  | { readonly type: 'close' };

/** A rank's answer has this in the place of its method. The pool needs it even after the call has been cancelled. */
export const Way = { All: 0, One: 1 } as const;

export type FromRank =
  | Batch
  /** The rank has loaded its module, or has come out of the code that it was running, and now joins. */
  | { readonly type: 'joining'; readonly generation: number }
  | { readonly type: 'ready'; readonly generation: number; readonly names: readonly string[] }
  /** Joining, the set-up or the start of a call to all has failed. `thrown` is from `packThrown`. */
  | { readonly type: 'unready'; readonly generation: number; readonly inSetUp: boolean; readonly thrown: Uint8Array }
  /**
   * It comes before the answer to a call to all, unless `balance` is 0. That is how many more messages the rank has sent
   * in the call than it has received, or NaN if the communicator of this epoch is unfit for another call in any case.
   */
  | { readonly type: 'balance'; readonly epoch: number; readonly balance: number };

/** A rank's end. */
export interface PoolPort {
  send(message: FromRank, transfer: object[]): void;
  listen(receive: (message: ToRank) => void): void;
  /** Delivers a message that has arrived, without the event loop, and returns whether there was one. */
  poll?(): boolean;
}

export interface PoolEvents {
  message(rank: number, message: FromRank): void;
  /** A rank has ended. Returns whether to start another in its place. */
  ended(rank: number, error: TuttiError): boolean;
}

/** The pool's end: its threads, processes or Web Workers. */
export interface PoolRanks {
  /** They can read this thread's SharedArrayBuffers; or else they are processes, which can share a heap among themselves. */
  readonly memory: 'shared' | 'processes' | 'cloned';
  send(rank: number, message: ToRank, transfer: object[]): void;
  /** As a port's, for any rank. */
  poll?(): boolean;
  /** For each rank, the options of `init` by which they form a new world. */
  regroup(): InitOptions[];
  /** Resolves once every rank has ended for good. */
  readonly ended: Promise<void>;
  stop(): void;
  /** Ends one rank by force. */
  kill(rank: number): void;
}
