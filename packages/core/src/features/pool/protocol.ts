/**
 * What a pool and its ranks say to each other, and what they need of a platform to say it.
 *
 * A call stays with the pool until a rank can start it at once, so it never waits inside a busy rank, and the pool alone can
 * cancel it. A rank gets a call in one of two ways:
 *
 * - By messages, which works between any two hosts. The pool sends `ask`, the rank's event loop replies `Ready`, and the pool
 *   then sends one `call`. A rank that is blocked does not reply, so it gets nothing.
 * - By shared memory, among threads. The pool publishes its waiting calls, and a rank claims one with a compare-and-swap. There
 *   `ask` only wakes a rank, or lets it start a call beside others.
 *
 * For each call that it gets, a rank sends exactly one last record: `Value`, `Thrown` or `Dropped`.
 */
import type { TuttiError } from '../../errors.js';
import type { Packed } from '../../data/objects/format.js';
import type { InitOptions } from '../init/init.js';

/** The epoch of a call by `at` or `any`. Calls to all count theirs from 0, and each epoch has a communicator of its own. */
export const NO_EPOCH = -1;

/** After this many calls in a row from its own queue, a rank takes one by `any`, so that those cannot starve. */
export const OWN_CALLS_IN_A_ROW = 16;

/** A stream's method is paused once its unread items cost this much. */
export const STREAM_CREDIT = 2 ** 20;
const LEAST_ITEM_COST = 2 ** 10;

/** An item costs its bytes and those of the buffers that it moves, but never so little that thousands of items could be unread. */
export function costOf(bytes: number, attached: readonly object[] | undefined): number {
  let cost = bytes;
  if (attached !== undefined) for (const one of attached) if (one instanceof ArrayBuffer) cost += one.byteLength;
  return Math.max(cost, LEAST_ITEM_COST);
}

/** An item has this in the place of a method's number. An item that the caller's runtime cannot make arrives as a throw with it. */
export const IS_ITEM = 1;

/** A record, and those of its attached buffers that are to be moved instead of copied. */
export interface Outgoing extends Packed {
  readonly moved?: readonly ArrayBuffer[];
}

/** The values of a call's last record. */
export type Ending = [
  outcome: unknown,
  microseconds?: number,
  /** If the rank is now ready for another call: how many `call` messages it has had, as in `Ready`. */
  received?: number,
  /**
   * Of a call to all: how many more messages the rank has sent in it than it has received, or NaN if the communicator is unfit
   * for another call in any case.
   */
  balance?: number,
];

/** How the ranks can get at their caller's memory. Workers that share none can still be handed buffers. */
export type Memory = 'shared' | 'processes' | 'cloned';

/** What a rank needs to know in order to take calls. It is the same in every `join` that the rank gets. */
export interface Terms {
  readonly rank: number;
  readonly concurrency: number;
  readonly memory: Memory;
  readonly shared?: Readonly<Record<'anyQueue' | 'ownQueue' | 'mailbox', SharedArrayBuffer>>;
}

export interface MethodList {
  readonly names: readonly string[];
  /** The names of the generators among them. */
  readonly streams: readonly string[];
}

export type CallMessage =
  | { readonly type: 'ask'; readonly mayOverlap: boolean }
  /** With `relayed` bytes, only rank 0 gets the record, and broadcasts it. Otherwise a call without one is about to be cancelled. */
  | {
      readonly type: 'call';
      readonly id: number;
      readonly epoch: number;
      readonly record?: Packed;
      readonly relayed?: number;
    }
  | { readonly type: 'cancel'; readonly id: number; readonly isTimeout: boolean }
  /** The rank replies `Probed`, which shows that it is not blocked. */
  | { readonly type: 'probe' }
  /** The caller has read items of this cost from a stream. */
  | { readonly type: 'credit'; readonly id: number; readonly cost: number };

export type ToRank =
  | CallMessage
  /** A pool's ranks form a new world, or `generation`, after each loss. */
  | {
      readonly type: 'join';
      readonly generation: number;
      readonly options: InitOptions;
      /** The timeout of the set-up's collectives, in which a rank may wait for another that is still loading its data. */
      readonly setUpTimeoutMs: number;
      readonly terms: Terms;
    }
  /** No later call to all will use this epoch's communicator. */
  | { readonly type: 'retire'; readonly epoch: number }
  | { readonly type: 'close' };

export type RecordMessage =
  /** A record without attachments, from a rank that shares no memory. A wrapper would make it slower to clone. */
  | Uint8Array
  /** It follows the records that the rank had written to its mailbox, up to `position`. */
  | ({ readonly type: 'record'; readonly position: number } & Packed)
  /** The rank has written to its mailbox while the pool was not polling that. */
  | { readonly type: 'wake' };

export type FromRank =
  | RecordMessage
  /** The rank has loaded its module, or has come out of the code that it was running, and now joins. */
  | { readonly type: 'joining'; readonly generation: number }
  | ({ readonly type: 'joined'; readonly generation: number } & MethodList)
  /** Joining, the set-up or the making of an epoch's communicator has failed. `thrown` is from `packThrown`. */
  | { readonly type: 'failed'; readonly generation: number; readonly inSetUp: boolean; readonly thrown: Uint8Array };

export interface PoolEvents {
  message(rank: number, message: FromRank): void;
  /** A rank has ended. Returns whether to start another in its place. */
  ended(rank: number, error: TuttiError): boolean;
}

/** The pool's way to its ranks. */
export interface RankPorts {
  readonly memory: Memory;
  send(rank: number, message: ToRank, transfer: readonly object[]): void;
  /** Delivers a message that has arrived from any rank, without the event loop, and returns whether there was one. */
  poll?(): boolean;
}

/** A pool's threads, processes or Web Workers. */
export interface PoolRanks extends RankPorts {
  /** For each rank, the options of `init` by which they form a new world. Other hosts must first be asked for those. */
  regroup(): InitOptions[] | Promise<InitOptions[]>;
  /** Resolves once every rank has ended for good. */
  readonly ended: Promise<void>;
  stop(): void;
  /** Ends one rank by force. */
  kill(rank: number): void;
}
