/** The addon's hand-written functions. They check none of their arguments. */
import type { Addon } from '@tutti/native-runtime';
import { nativePackage } from '../generated/package.js';

/** The address of a pending request, or else a status, which is 0 or negative. */
export type Outcome = number;

/**
 * An envelope starts with a message's header of two u32s. The addon keeps the list of the message's pieces after the
 * header.
 */
export const ENVELOPE_BYTES = 56;
/** The inbox starts with the header, and the length and the descriptor as f64s. The first bytes of the body follow. */
export const ARRIVAL_BYTES = 24;

/** One worker's active messages. Endpoints, registrations, descriptors and requests are addresses, and 0 is none. */
export interface Messages {
  /** Whether UCX took the handler. */
  readonly status: number;
  /** Sends one to three pieces as one message. UCX reads them and the envelope until the request is over. */
  send(endpoint: number, envelope: Uint32Array, flags: number, registration: number, ...pieces: Uint8Array[]): Outcome;
  /** Copies from the body of an eager message. It may be called only during the `arrived` callback for that message. */
  copyBody(into: Uint8Array, from: number, count: number): void;
  /** Reads the body of a rendezvous message from its sender's memory. */
  read(descriptor: number, into: Uint8Array, registration: number): Outcome;
  decline(descriptor: number): void;
  /** Returns a request's status, and frees it unless that is UCS_INPROGRESS. */
  test(request: number): number;
  /** Releases the `arrived` callback. */
  stop(): void;
}

interface Native extends Addon {
  /** `arrived` is called from inside `ucp_worker_progress`, with a message described in `inbox`. */
  openMessages(library: number, worker: bigint, inbox: Uint8Array, arrived: () => void): Messages;
  block(descriptor: number, ms: number): void;
  startWatcher(descriptor: number, readable: () => void): number;
  armWatcher(watcher: number): void;
  stopWatcher(watcher: number): void;
}

export const native = (): Native => nativePackage.addon() as Native;
