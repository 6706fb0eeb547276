/** How a mailbox's messages travel: through rings on a shared heap, or else as the link's notes and transfers. */
import type { Loan } from '../backend/internal.js';
import type { Done } from '../backend/link.js';
import type { TypedArray } from '../data/dtypes.js';
import type { Envelope, Send } from './operations.js';

/** A path passes each envelope that arrives to the mailbox's `arrive`, in its sender's order. */
export interface MessagePath {
  /** Calls the mailbox's `sent` once the message would outlive this rank, or has been received. */
  send(send: Send): void;
  /** Moves the bytes of an envelope that came without them to the start of `into`. */
  fetch(envelope: Envelope, into: TypedArray, done: Done, begun?: Loan): void;
  /** Returns credit to a sender, once an eager message of so many bytes has been received. */
  repay(from: number, bytes: number): void;
  /** Drops the messages that are under way. */
  stop(): void;
}
