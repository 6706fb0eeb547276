/** What the ranks of a new world have of each other before they have a backend. */
import type { Group } from '../backend/group.js';
import { isTransient, transient, TuttiError } from '../errors.js';
import type { Exchange } from '../transport/attempt.js';
import { messageOf, nameRanks } from '../wording.js';
import { ExchangeClient, Hub } from './exchange.js';

export interface Bootstrap extends Omit<Group, 'gpu' | 'neighbours'> {
  readonly exchange: Exchange;
  /** Fires, with the error as its reason, if the start fails. A backend may then be waiting for something else than an exchange. */
  readonly signal: AbortSignal;
  /** What the platform needs in order to let further ranks join this job. */
  readonly details?: unknown;
  /** `init` has ended on this rank. With an error, the other ranks' `init` fails with it too. */
  finish(error?: TuttiError): void;
  /** This rank has left the world, or never joined it. */
  release(): void;
}

export function endedError(ranks: readonly number[]): TuttiError {
  const message = `${nameRanks(ranks)} ended before joining. Every rank must call init().`;
  return transient(new TuttiError('ERR_RENDEZVOUS', message, { ranks }));
}

export function abortedError(rank: number, signal: AbortSignal): TuttiError {
  const cause: unknown = signal.reason;
  if (isTransient(cause)) return cause;
  return new TuttiError('ERR_ABORTED', `rank ${rank} aborted init by its signal: ${messageOf(cause)}`, {
    ranks: [rank],
    cause,
  });
}

/** The bootstraps of a world whose ranks all run in the calling thread. */
export function localBootstraps(size: number): Bootstrap[] {
  const hub = new Hub(size);
  const clients = Array.from({ length: size }, (_, rank) => new ExchangeClient(hub.addLocal(rank)));
  return clients.map(({ exchange, stop }, rank) => ({
    rank,
    size,
    localRank: rank,
    placement: 'thread',
    network: undefined,
    hasExited: () => false,
    exchange,
    signal: stop.signal,
    finish(error): void {
      // The hub would pass on a copy of the error, without its cause.
      if (error !== undefined) for (const client of clients) client.stop.abort(error);
    },
    release: () => undefined,
  }));
}
