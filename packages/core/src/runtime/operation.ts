/** What collectives, messages and shrinks share: claims on their buffers, a signal, a timeout and a handle. */
import { checkSignal, checkTimeout, NO_OPTIONS, type Given } from '../checks.js';
import { anyClaimed, checkFree, claim, release, type Claim, type Claimant } from '../data/claims.js';
import type { TypedArray } from '../data/dtypes.js';
import { TuttiError } from '../errors.js';
import { messageOf } from '../wording.js';
import { captureCallSite } from './call-site.js';
import type { Call } from './call.js';
import type { Context } from './context.js';
import { driver } from './driver.js';
import { PendingHandle, settledHandle, type Failure, type Handle } from './handle.js';
import type { Queue } from './queue.js';
import { unwatchSignal, watchSignal } from './signals.js';

/** Where an operation is called: on a communicator, or inside one of its composed calls. */
export interface Scope<C extends Context = Context> {
  readonly context: C;
  readonly queue: Queue;
  readonly parent: Call | undefined;
  /** The parent has claimed every buffer that is used here. */
  readonly holdsClaims?: boolean;
  /** Tells a composed call of a send or receive that its body has started, so that it waits for it. */
  adopt?(message: Operation): void;
}

/**
 * Whether `timeoutMs` and `signal` are valid and the signal has not fired. If not, the call leaves the short path, and
 * its `Operation` reports what is wrong.
 */
export function hasSoundLimits({ timeoutMs, signal }: Given): boolean {
  return (
    (timeoutMs === undefined || (typeof timeoutMs === 'number' && timeoutMs > 0)) &&
    (signal === undefined || (signal instanceof AbortSignal && !signal.aborted))
  );
}

/**
 * The handle of a call that has finished on the short path, with no `Operation`. Also polls whatever else is pending.
 */
export function finishedHandle(scope: Scope, result: unknown, isSend = false): Handle<unknown> {
  const { context } = scope;
  const handle = driver.mustYield() ? heldBackHandle(scope, result) : settledHandle(result, context.blocking);
  if (context.session.waiting.length > 0) context.session.pollPending(isSend);
  return handle;
}

function heldBackHandle(scope: Scope, result: unknown): Handle<unknown> {
  const operation = new Immediate(scope, 'a call', result, NO_OPTIONS);
  operation.settled = true;
  return operation.toHandle();
}

export abstract class Operation implements Claimant {
  settled = false;
  /** Whether the operation began on the short path. */
  isShort = false;
  result: unknown = undefined;
  failure: Failure | undefined = undefined;
  /** When its timeout began to run, or NaN before that. */
  startedAt = NaN;
  readonly timeoutMs: number;
  /** Called as the operation settles, without waiting for a microtask. */
  onSettled: (() => void) | undefined = undefined;
  /** The program awaits the handle, or is blocked on it. */
  isAwaited = false;
  /** While it is pending, its neighbours in its communicator's `OperationList`. */
  older: Operation | undefined = undefined;
  newer: Operation | undefined = undefined;
  protected readonly signal: AbortSignal | undefined;
  /** `handle`, `claims` and `site` are set only if the operation is still pending when its call returns. */
  private handle: PendingHandle<unknown> | undefined = undefined;
  private claims: Claim | undefined = undefined;
  private site: Error | undefined = undefined;

  constructor(
    readonly scope: Scope,
    readonly where: string,
    { timeoutMs, signal }: Given,
    defaultTimeoutMs: number,
  ) {
    this.timeoutMs = timeoutMs === undefined ? defaultTimeoutMs : checkTimeout(where, 'timeoutMs', timeoutMs);
    this.signal = signal === undefined ? undefined : checkSignal(where, signal);
  }

  get parent(): Call | undefined {
    return this.scope.parent;
  }

  abstract describe(): string;
  abstract eachBuffer(visit: (array: TypedArray, writes: boolean) => void): void;
  /** The ranks that it may be waiting for, where it knows. */
  waitsFor(): readonly number[] {
    return [];
  }

  /** For subclasses: `hold` runs when the operation becomes pending, and `letGo` when a pending operation settles. */
  protected hold(): void {}
  protected letGo(): void {}

  /**
   * Checks that the buffers are free, the communicator works and the signal has not fired. Returns false if the
   * operation has failed instead of starting.
   */
  admit(): boolean {
    const { context } = this.scope;
    if (context.failure === undefined) {
      if (anyClaimed() && !this.scope.holdsClaims)
        this.eachBuffer((array, writes) => checkFree(this.where, array, writes, this.parent));
      if (this.parent === undefined) context.calls++;
      if (this.parent === undefined && !this.isShort) context.slowCalls++;
      if (this.signal?.aborted) this.interrupt();
    }
    if (context.failure !== undefined) this.fail(context.failure);
    return !this.settled;
  }

  /** Called when the operation's signal fires. */
  interrupt(): void {
    this.scope.context.fail(this.abortError());
  }

  protected abortError(): TuttiError {
    const { rank } = this.scope.context;
    const cause: unknown = this.signal?.reason;
    const message = `rank ${rank} aborted ${this.describe()} by its signal: ${messageOf(cause)}`;
    return new TuttiError('ERR_ABORTED', message, { ranks: [rank], cause });
  }

  /** Returns the handle that the user's call returns. Call it after doing all that can be done without waiting. */
  toHandle<T>(): Handle<T> {
    if (this.settled && this.failure === undefined && !driver.mustYield()) {
      return settledHandle(this.result as T, this.scope.context.blocking);
    }
    return this.suspend() as Handle<T>;
  }

  private suspend(): PendingHandle<unknown> {
    const handle = new PendingHandle(this);
    this.handle = handle;
    if (this.settled) {
      if (this.parent === undefined) this.failure?.locate(captureCallSite());
      driver.deliver(this);
      return handle;
    }
    if (this.scope.context.session.facts.callStacks && this.parent === undefined) this.site = captureCallSite();
    if (this.parent === undefined && this.isShort) this.scope.context.waitedCalls++;
    this.scope.context.operations.add(this);
    if (!this.scope.holdsClaims) {
      this.eachBuffer((array, writes) => {
        this.claims = claim(this, array, writes, this.claims);
      });
    }
    if (this.signal !== undefined) watchSignal(this.signal, this);
    this.hold();
    this.scope.context.suspended(this);
    return handle;
  }

  /** From now on, the time that the thread has nothing to run counts as waiting for this operation. */
  markAwaited(): void {
    if (this.isAwaited || this.settled) return;
    driver.waitClock.count();
    this.isAwaited = true;
    this.scope.context.operations.awaited++;
  }

  /** For the driver, which decides when the handle of a settled operation settles too. */
  deliver(): void {
    PendingHandle.deliver(this.handle!);
  }

  holdBack(): void {
    PendingHandle.holdBack(this.handle!);
  }

  succeed(): void {
    this.settle();
  }

  fail(failure: Failure): void {
    if (!this.settled) this.failure = failure;
    this.settle();
  }

  private settle(): void {
    if (this.settled) return;
    this.settled = true;
    const { handle, scope } = this;
    scope.context.trace?.record(this);
    if (handle === undefined) return;
    driver.waitClock.count();
    scope.context.operations.delete(this);
    if (scope.parent === undefined) this.failure?.locate(this.site);
    release(this.claims);
    if (this.signal !== undefined) unwatchSignal(this.signal, this);
    this.letGo();
    driver.deliver(this);
    this.onSettled?.();
    scope.context.resumed();
  }
}

/** An operation with nothing to wait for, such as a send to nobody. */
export class Immediate extends Operation {
  constructor(scope: Scope, where: string, result: unknown, options: Given) {
    super(scope, where, options, Infinity);
    this.result = result;
    this.isShort = true;
  }

  describe(): string {
    return `${this.where}(no peer)`;
  }

  eachBuffer(): void {}

  start(): Handle<unknown> {
    if (this.admit()) this.succeed();
    return this.toHandle();
  }
}
