/** A `sendRecv` that outlives its call: one handle, and one claim on each buffer, for a send and a receive. */
import { platform } from '#platform';
import type { Given } from '../checks.js';
import type { TypedArray } from '../data/dtypes.js';
import type { Elements } from '../data/region.js';
import type { Call } from '../runtime/call.js';
import { PendingHandle, type Handle } from '../runtime/handle.js';
import { Operation } from '../runtime/operation.js';
import type { MessageScope } from './mailbox.js';

export class SendRecv extends Operation {
  /** The scope in which its send and its receive run. */
  readonly inner: MessageScope;
  private unsettled = 1;
  private halfFailure: Operation['failure'] = undefined;

  /** A buffer is absent where its peer is null. */
  constructor(
    scope: MessageScope,
    private readonly data: Elements | undefined,
    private readonly out: Elements | undefined,
    private readonly text: () => string,
    options: Given,
  ) {
    super(scope, 'sendRecv', options, scope.context.timeoutMs);
    this.inner = { context: scope.context, queue: scope.queue, parent: this as unknown as Call, holdsClaims: true };
    this.startedAt = platform.now();
  }

  describe(): string {
    return this.text();
  }

  eachBuffer(visit: (array: TypedArray, writes: boolean) => void): void {
    if (this.data !== undefined) visit(this.data as TypedArray, false);
    if (this.out !== undefined) visit(this.out as TypedArray, true);
  }

  /** Adds the send or the receive to what this operation waits for. `succeeded` gets its result. */
  include(handle: Handle<unknown>, succeeded: (result: unknown) => void): void {
    const half = PendingHandle.open(handle)!;
    const isOperation = half instanceof Operation;
    const settled = (): void => {
      if (isOperation && half.failure !== undefined) this.halfFailure ??= half.failure;
      else succeeded(half.result);
      this.countDown();
    };
    this.unsettled++;
    if (isOperation && !half.settled) half.onSettled = settled;
    else settled();
  }

  /**
   * Called as each half settles, and once by the caller after the last `include`. The last call settles the operation.
   */
  countDown(): void {
    if (--this.unsettled > 0) return;
    if (this.halfFailure === undefined) this.succeed();
    else this.fail(this.halfFailure);
  }

  delayFailure(stopping: Parameters<Call['delayFailure']>[0]): void {
    this.parent?.delayFailure(stopping);
  }
}
