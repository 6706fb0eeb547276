/** The forms that unfinished work takes. None needs a microtask, so all can advance inside `waitSync`. */

/** Work under way, such as a promise. One that calls back from within a link's `progress` lets `waitSync` wait for it. */
export interface Pending<T = void> {
  then(succeeded: (value: T) => void, failed: (error: unknown) => void): unknown;
}

/** A device that is still at work on a cancelled call. */
export interface Stopping {
  after(stopped: () => void): void;
}

/** Work that moves on each time it is polled, such as what core does for a call once the ranks have agreed on it. */
export interface Work {
  advance(): 'waiting' | 'working' | 'done';
  /** Nothing touches the call's memory any more, or not once the device has stopped. */
  cancel(): Stopping | void;
  /** All that is left of it is the device's, which can take the next call meanwhile. */
  isLaunched?: boolean;
}

/** Work on a device, written as a generator that yields whatever it waits for. */
export type Steps<T = void> = Generator<Pending<unknown> | Work | void, T, unknown>;
