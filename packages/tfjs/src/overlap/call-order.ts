/**
 * Collectives on tensors that may take time to read. On a GPU, a call can be made only once its tensors have arrived,
 * and ranks must still make their calls in the same order.
 */
import { TuttiError, type Collectives, type Handle } from '@tutti/core';

/** For each communicator, settles once the newest call that has to wait has been made. */
const waiting = new WeakMap<Collectives, Promise<void>>();

export function ignore(): void {}

/**
 * Makes a collective call once `ready` has resolved, and once this package's earlier calls on `comm` have been made.
 * Usually that is at once. The handle resolves to what `finish` makes of the call's result. If `finish` throws, the
 * communicator does not fail.
 */
export function callInOrder<Result, T>(
  comm: Collectives,
  ready: Promise<unknown> | undefined,
  call: () => Handle<Result>,
  finish: (result: Result) => T,
): Handle<T> {
  const earlier = waiting.get(comm);
  let handle = earlier === undefined && ready === undefined ? call() : undefined;
  let outcome: { value: T } | { error: unknown } | undefined;

  function callLater(): Promise<Result> {
    const made: Promise<void> = Promise.allSettled([earlier, ready]).then(([, readiness]) => {
      if (waiting.get(comm) === made) waiting.delete(comm);
      if (readiness.status === 'rejected') throw readiness.reason;
      handle = call();
    });
    waiting.set(comm, made);
    return made.then(
      () => handle!,
      (error: unknown) => {
        outcome = { error };
        throw error;
      },
    );
  }

  /** Both the promise and `waitSync` come here, and `finish` runs only for the first. */
  function conclude(result: Result): T {
    try {
      outcome ??= { value: finish(result) };
    } catch (error) {
      outcome = { error };
    }
    if ('error' in outcome) throw outcome.error;
    return outcome.value;
  }

  const promise = (handle ?? callLater()).then(conclude);
  const isDone = (): boolean => outcome !== undefined || handle?.done === true;
  function waitSync(): T {
    if (handle === undefined && outcome === undefined)
      throw new TuttiError(
        'ERR_UNSUPPORTED',
        'waitSync: this call waits for its tensors or for an earlier call, which takes the event loop. ' +
          'The operation goes on: await its handle.',
      );
    try {
      return conclude(handle?.waitSync() as Result);
    } finally {
      // A failure that `waitSync` has thrown must not also be reported as an unhandled rejection.
      if (isDone()) promise.catch(ignore);
    }
  }
  return Object.defineProperties(promise, { done: { get: isDone }, waitSync: { value: waitSync } }) as Handle<T>;
}
