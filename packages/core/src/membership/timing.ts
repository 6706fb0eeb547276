/** Waiting with a limit. */
import { platform } from '#platform';

/** A timer with a longer delay would fire at once. */
export const LONGEST_TIMER_MS = 2 ** 31 - 1;

/** Calls back after `ms`, and after the event loop has read what came meanwhile. Returns a function that cancels. */
export function after(ms: number, callback: () => void): () => void {
  let isCancelled = false;
  const timer = setTimeout(() => platform.defer(() => isCancelled || callback()), Math.min(ms, LONGEST_TIMER_MS));
  return (): void => {
    isCancelled = true;
    clearTimeout(timer);
  };
}

/** Resolves as `promise` does, or to nothing after `ms`. */
export function within<T>(ms: number, promise: Promise<T>): Promise<T | undefined> {
  return new Promise((resolve, reject) => {
    const cancel = after(ms, () => resolve(undefined));
    void promise.then(resolve, reject).finally(cancel);
  });
}

/** Resolves after `ms`. */
export const pause = (ms: number): Promise<void> => new Promise((resolve) => setTimeout(resolve, ms));

/** Rejects with the signal's reason as soon as it fires. */
export function untilAborted<T>(signal: AbortSignal, promise: Promise<T>): Promise<T> {
  return new Promise((resolve, reject) => {
    const abort = (): void => reject(signal.reason as Error);
    signal.addEventListener('abort', abort);
    void promise.then(resolve, reject).finally(() => signal.removeEventListener('abort', abort));
    if (signal.aborted) abort();
  });
}
