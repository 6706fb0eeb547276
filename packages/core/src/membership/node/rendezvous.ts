/** What meeting at an address and meeting by a file have in common. */
import { TuttiError } from '../../errors.js';
import type { RendezvousClient } from './client.js';
import type { RendezvousServer } from './rendezvous-server.js';

/** One rank's search for its rendezvous. */
export interface Search {
  readonly rank: number;
  readonly size: number;
  readonly token: string | undefined;
  /** The job's name, if its launcher has one for it. */
  readonly job: string | undefined;
  /** It would rather join the job, should that be running already. */
  readonly mayJoin: boolean;
  /** Set once `init` has given up, which ends the search. */
  readonly over: boolean;
  /** Why the last attempt failed, for the error if time runs out. */
  obstacle: string;
  /** On rank 0, its server, once that listens. */
  server: RendezvousServer | undefined;
}

export interface Meeting {
  readonly client: RendezvousClient;
  /** The job's secret, which a meeting file may have supplied. */
  readonly token: string | undefined;
  /** The first rank that a launcher has seen end. */
  readonly firstEnded?: () => number | undefined;
}

/**
 * How long a server has to answer before another attempt. The shorter time is for one on this host that may be stale,
 * or another rank 0's.
 */
export const CONNECT_TIMEOUT_MS = 5000;
export const RIVAL_TIMEOUT_MS = 700;

/** The pauses between attempts: short at first, as ranks mostly start together. */
export async function* attempts(search: Search): AsyncGenerator<void> {
  for (let pauseMs = 5; !search.over; pauseMs = Math.min(1.3 * pauseMs, 200)) {
    yield;
    await new Promise((resolve) => setTimeout(resolve, pauseMs).unref());
  }
  throw new TuttiError('ERR_RENDEZVOUS', search.obstacle);
}

export function deniedError(rank: number, where: string): TuttiError {
  const message = `the rendezvous at ${where} turned rank ${rank} away: their tokens differ, as when another job is already running there. Give every rank the same TUTTI_TOKEN, and every job its own rendezvous. Ranks without a token must have one user and one TMPDIR.`;
  return new TuttiError('ERR_RENDEZVOUS', message, { ranks: [rank] });
}
