/** How ranks talk before they have a backend. */
import type { Group } from '../backend/group.js';
import { isTransient, transient, TuttiError } from '../errors.js';
import { messageOf, nameRanks } from '../wording.js';

export interface Bootstrap extends Omit<Group, 'gpu' | 'neighbours'> {
  /** Rejects if joining fails while a backend waits for something other than an exchange. */
  readonly failed?: Promise<never>;
  /** What the platform needs in order to open a door to this job. */
  readonly origin?: unknown;
  /** `init` has ended here. With an error, the other ranks' `init` fails with it too. */
  finish(error?: TuttiError): void;
  /** This rank has left the world, or never joined it. */
  release(): void;
}

export function absentError(ranks: readonly number[], size: number, timeoutMs: number): TuttiError {
  const message =
    `${nameRanks(ranks)} of ${size} did not join within ${timeoutMs} ms. ` +
    'Check that every rank starts and calls init(), or raise `joinTimeoutMs` or TUTTI_JOIN_TIMEOUT_MS.';
  return new TuttiError('ERR_RENDEZVOUS', message, { ranks });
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

/** Every rank in the calling thread. */
export function localBootstraps(size: number): Bootstrap[] {
  let waiting: { resolve(values: never[]): void; reject(error: TuttiError): void }[] = [];
  let values: unknown[] = [];
  let failure: TuttiError | undefined;
  return Array.from({ length: size }, (_, rank) => ({
    rank,
    size,
    localRank: rank,
    placement: 'thread',
    network: undefined,
    hasExited: () => false,
    exchange: <T>(value: T) =>
      new Promise<T[]>((resolve, reject) => {
        if (failure !== undefined) throw failure;
        values[rank] = value;
        if (waiting.push({ resolve, reject }) < size) return;
        for (const waiter of waiting) waiter.resolve(values as never[]);
        [waiting, values] = [[], []];
      }),
    finish(error): void {
      if (error === undefined) return;
      failure ??= error;
      for (const waiter of waiting) waiter.reject(failure);
    },
    release: () => undefined,
  }));
}
