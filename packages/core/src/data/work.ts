/** The forms that unfinished work takes. None needs a microtask, so all can advance inside `waitSync`. */

/**
 * Work that is under way, such as a promise. If it calls back from within a link's `progress`, `waitSync` can wait for
 * it too.
 */
export interface Pending<T = void> {
  /** Registers the functions to call when the work succeeds or fails. */
  then(succeeded: (value: T) => void, failed: (error: unknown) => void): unknown;
}

/** A device that is still at work on a cancelled call. */
export interface Stopping {
  after(stopped: () => void): void;
}

/** Work that moves on each time it is polled, such as what core does for a call once the ranks have agreed on it. */
export interface Work {
  advance(): 'waiting' | 'working' | 'done';
  /**
   * Stops the work. Nothing touches the call's memory afterwards or, if a `Stopping` is returned, once that calls back.
   */
  cancel(): Stopping | void;
  /** Whether only the device's part is left, so that the next call can be given to the device meanwhile. */
  isLaunched?: boolean;
}

/** Work on a device, written as a generator that yields whatever it waits for. */
export type Steps<T = void> = Generator<Pending<unknown> | Work | void, T, unknown>;

/** As `Promise.all`, but it rejects only once all have ended, so that none of them still writes afterwards. */
export async function allEnded(promises: readonly Promise<unknown>[]): Promise<void> {
  await Promise.allSettled(promises);
  await Promise.all(promises);
}
