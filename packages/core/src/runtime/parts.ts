/** What the runtime asks of the parts of a communicator that higher layers provide. */
import type { Context } from './context.js';
import type { Failure, Handle } from './handle.js';
import type { Answer } from './notes.js';
import type { Operation } from './operation.js';

/** A communicator's sends and receives, which `messages/mailbox.ts` holds. */
export interface Messages {
  /** Present on a shared heap, where messages move only while their rings are polled. */
  readonly rings: PolledRings | undefined;
  /** Whether any send or receive is pending. */
  readonly hasPending: boolean;
  isSending(): boolean;
  /** Checks timeouts and looks for stalls. Returns when it next needs a tick. */
  tick(now: number): number;
  /** A pending send or receive, to name in the report of a stall. */
  oldest(): Operation | undefined;
  /** Lists the messages that wait for a receive. Empty if there are none. */
  describeUnmatched(): string;
  /** Tells a peer that asks whether this rank is already reporting a stalled receive. */
  stallFor(asker: number): Answer['stall'];
  failAll(failure: Failure): void;
  /** The communicator has begun to close: cancels the receives that no message has matched. */
  close(): void;
  /** Nothing is sent or received any more. */
  stop(): void;
}

interface PolledRings {
  /** Above 0 while the program is in the middle of starting the messages of one step. */
  readonly postedAhead: number;
  /** Returns whether anything moved. */
  poll(spinCount?: number): boolean;
  /** Whether any peer has sent something that this rank has not taken yet. */
  hasCell(): boolean;
  /** Takes in all that a rank has sent so far. */
  catchUp(from: number): void;
}

/** An exchange with neighbours, which `features/grids` runs outside the order of collectives. */
export interface PendingExchange {
  /** Returns whether anything moved. */
  poll(spinCount: number): boolean;
  describe(): string;
}

/** The agreement on who has survived a failure, which `membership/survivors.ts` runs. */
export interface Recovery {
  /** The call of `shrink` that waits for the agreement, while one does. */
  readonly shrink: Operation | undefined;
  /** Whether this rank has gone on to a communicator of survivors. */
  readonly decided: boolean;
  /** Called when a peer has left or been lost. */
  reconsider(): void;
}

/** How a world takes in joining ranks, which `features/elastic` does. All the worlds that grow from one `init` share it. */
export interface Growth {
  readonly joinAddress: string | undefined;
  /** Checks the options of `comm.grow`, and starts it. The handle resolves to the new communicator. */
  grow(context: Context, options: unknown): Handle<unknown>;
}

/** Something that lasts no longer than its communicator, such as a window or a device library's own communicator. */
export interface Attachment {
  /** The communicator has failed. */
  fail(failure: Failure): void;
  /** The communicator is closing, and has nothing pending. It must not reject. */
  close(): Promise<void> | void;
  /** Called while the communicator has anything pending. Returns when it next needs a tick. */
  tick?(now: number): number;
}
