/** What a rendezvous at an address and one by a file have in common. */
import type { Address } from '../../backend/network.js';
import { TuttiError } from '../../errors.js';
import type { Credentials } from '../../transport/node/handshake.js';
import type { FromHub, ToHub } from '../exchange.js';
import type { Requests } from './rank-listener.js';
import type { RendezvousServer, ServerOptions, Welcome } from './rendezvous-server.js';
import { dial, type Dialled, type Refusal } from './socket-connection.js';

/** One rank's search for its rendezvous. */
export interface RendezvousSearch extends ServerOptions {
  readonly rank: number;
  readonly token: string | undefined;
  /** Fires once `init` has given up. */
  readonly signal: AbortSignal;
  /** Why the last try failed, for the error if time runs out. */
  obstacle: string;
  /** On rank 0, its server, once that listens. */
  server: RendezvousServer | undefined;
}

export type DialledServer = Dialled<FromHub | { readonly welcome: Welcome }, ToHub | Pick<Requests, 'hello'>>;

/** A rendezvous that has been found. */
export interface FoundServer extends DialledServer {
  /** The job's secret, which a rendezvous file may have supplied. */
  readonly token: string | undefined;
  /** Returns the first rank that a launcher has seen end. */
  readonly firstEnded?: () => number | undefined;
}

/** How long a server on this host has to answer, where it may be an earlier run's or another rank 0's. */
export const RIVAL_TIMEOUT_MS = 700;

/** Makes one try to connect. Unlike a running job's member, a server that is slow over the handshake is dialled again. */
export function dialServer(
  address: Address,
  credentials: Credentials,
  rank: number,
  timeoutMs: number,
): Promise<DialledServer | Refusal> {
  return dial(address, credentials, { rank, signal: AbortSignal.timeout(timeoutMs) });
}

export function deniedError(rank: number, where: string): TuttiError {
  const message = `the rendezvous at ${where} turned rank ${rank} away: their tokens differ, as when another job is already running there. Give every rank the same TUTTI_TOKEN, and every job its own rendezvous. Ranks without a token must have one user and one TMPDIR.`;
  return new TuttiError('ERR_RENDEZVOUS', message, { ranks: [rank] });
}

/** Yields once for each try of a search, until `signal` fires. The pauses are short at first, as ranks mostly start together. */
export async function* tries(signal: AbortSignal): AsyncGenerator<void> {
  for (let pauseMs = 5; !signal.aborted; pauseMs = Math.min(1.3 * pauseMs, 200)) {
    yield;
    await new Promise((resolve) => setTimeout(resolve, pauseMs).unref());
  }
  throw signal.reason as Error;
}
