/** Handles: promises that can also be polled and waited for. */
import { platform } from '#platform';
import { TuttiError } from '../errors.js';
import { captureCallSite, locate } from './call-site.js';
import type { Context } from './context.js';
import { driver } from './driver.js';
import type { Operation } from './operation.js';

/** An operation that has started. It finishes whether or not it is awaited. */
export interface Handle<T> extends Promise<T> {
  /** Whether the operation has succeeded or failed. */
  readonly done: boolean;
  /** Blocks this thread until the operation ends. Throws `ERR_UNSUPPORTED` unless `comm.capabilities.blocking`. */
  waitSync(): T;
}

/**
 * One error, however many handles it rejects.
 * @internal It would bring the types of the whole runtime into the package.
 */
export class Failure {
  observed = false;
  private stack: 'own' | 'hinted' | 'call' = 'own';

  constructor(readonly error: TuttiError) {}

  /** Gives the error the stack of the first user call that it rejects, or a hint on how to get that stack. */
  locate(site: Error | undefined): void {
    if (this.stack === 'call' || (this.stack === 'hinted' && site === undefined)) return;
    locate(this.error, site);
    this.stack = site === undefined ? 'hinted' : 'call';
  }

  /** Raises one unhandled rejection, unless some handle is observed by the next turn of the event loop. */
  surface(context: Context): void {
    platform.defer(() => {
      if (this.observed) return;
      // A failed communicator's collectives reject only once peers have left their buffers. Wait for those, as the
      // program may be observing one.
      if (context.failure === this && context.queue.head !== undefined) {
        setTimeout(() => this.surface(context), 1);
        return;
      }
      this.observed = true;
      void Promise.reject(this.error);
    });
  }
}

const VALUE = Symbol('value');

interface Settled<T> extends Promise<T> {
  done: boolean;
  waitSync(): T;
  [VALUE]: T;
}

function settledValue<T>(this: Settled<T>): T {
  driver.deliverAll();
  return this[VALUE];
}

function cannotBlock(): never {
  throw new TuttiError(
    'ERR_UNSUPPORTED',
    'waitSync: this communicator makes progress only in the event loop (see `capabilities.blocking`). ' +
      'The operation goes on: await its handle.',
  );
}

/**
 * The handle of an operation that finished within its call: a native promise, which takes a fifth of the time to make
 * that a subclass does.
 */
export function settledHandle<T>(value: T, blocking: boolean): Handle<T> {
  const handle = Promise.resolve(value) as Settled<T>;
  handle.done = true;
  handle.waitSync = blocking ? settledValue : cannotBlock;
  handle[VALUE] = value;
  return handle;
}

function ignore(): void {}

/** An executor that every pending handle shares, which saves each a closure. */
let resolveLast: (value: never) => void = ignore;
let rejectLast: (error: TuttiError) => void = ignore;
function capture(resolve: typeof resolveLast, reject: typeof rejectLast): void {
  resolveLast = resolve;
  rejectLast = reject;
}

/**
 * The handle of an operation that outlives its call. It is a subclass in order to learn whether the program observes
 * it: `await`, `then` and `Promise.all` all read its `constructor`. That getter returns `Promise`, so they use the
 * handle as it is, without the extra promise and ticks that a subclass would cost.
 * @internal
 */
export class PendingHandle<T> extends Promise<T> implements Handle<T> {
  readonly #operation: Operation;
  readonly #resolve: (value: T) => void;
  readonly #reject: (error: TuttiError) => void;
  #observed = false;
  #isAwaited = false;

  constructor(operation: Operation) {
    super(capture);
    this.#resolve = resolveLast as (value: T) => void;
    this.#reject = rejectLast;
    this.#operation = operation;
  }

  static {
    void Object.defineProperty(this.prototype, 'constructor', {
      get(this: object): PromiseConstructor {
        if (#observed in this) this.#observe(true);
        return Promise;
      },
    });
  }

  /** Reading this makes progress, as `MPI_Test` does, so that even a loop which never yields sees the operation end. */
  get done(): boolean {
    const operation = this.#operation;
    if (!operation.settled) driver.pollOnce(operation.scope.context);
    return operation.settled;
  }

  /** The operation behind a handle, or just the result if it finished within its call. Undefined for a non-handle. */
  static open(handle: unknown): Operation | { result: unknown } | undefined {
    if (handle instanceof PendingHandle) return handle.#operation;
    return handle instanceof Promise && VALUE in handle ? { result: handle[VALUE] } : undefined;
  }

  /**
   * Called when the driver delays a handle. If the program already observes it, its failure counts as observed from
   * now, and is not reported as unhandled meanwhile.
   */
  static holdBack(handle: PendingHandle<unknown>): void {
    if (handle.#observed) handle.#observe(false);
  }

  /** Settles the promise as the operation did. */
  static deliver(handle: PendingHandle<unknown>): void {
    const { failure, result, scope } = handle.#operation;
    if (failure === undefined) return handle.#resolve(result);
    if (!handle.#isAwaited) {
      const { observed } = failure;
      const wasObserved = handle.#observed;
      // This keeps the runtime from reporting the rejection, and is no observation by the program.
      void handle.then(undefined, ignore);
      failure.observed = observed;
      handle.#observed = wasObserved;
    }
    handle.#reject(failure.error);
    if (handle.#observed) failure.observed = true;
    else if (scope.parent === undefined && !failure.observed) failure.surface(scope.context);
  }

  waitSync(): T {
    const operation = this.#operation;
    const { session } = operation.scope.context;
    if (!session.link.capabilities.blocking) cannotBlock();
    operation.markAwaited();
    if (!operation.settled) driver.blockUntil(operation, session);
    this.#observe(false);
    driver.deliverAll();
    if (operation.failure === undefined) return operation.result as T;
    operation.failure.locate(captureCallSite());
    throw operation.failure.error;
  }

  #observe(asPromise: boolean): void {
    this.#isAwaited ||= asPromise;
    this.#observed = true;
    this.#operation.markAwaited();
    if (this.#operation.failure !== undefined) this.#operation.failure.observed = true;
  }
}
