/** The signals that tell running code to stop: that of one call, and that of a communicator. */
import { TuttiError } from '../../errors.js';
import type { Context } from '../../runtime/context.js';

const signals = new WeakMap<Context, AbortSignal>();

/** It fires when the communicator fails or closes. Its listeners run afterwards, and not in the middle of another call. */
export function signalOf(context: Context): AbortSignal {
  const known = signals.get(context);
  if (known !== undefined) return known;
  const controller = new AbortController();
  const abort = (): void =>
    controller.abort(context.error ?? new TuttiError('ERR_CLOSED', 'the communicator is closed.'));
  if (context.failure !== undefined || context.closing !== undefined) abort();
  else context.attachments.add({ fail: () => queueMicrotask(abort), close: abort });
  signals.set(context, controller.signal);
  return controller.signal;
}

/** Whether a running call has been cancelled. Its signal is made on first use, as that takes longer than a short call. */
export class Cancellation {
  private controller: AbortController | undefined = undefined;
  private code: 'ERR_TIMEOUT' | 'ERR_ABORTED' | undefined = undefined;

  get isCancelled(): boolean {
    return this.code !== undefined;
  }

  get signal(): AbortSignal {
    this.controller ??= new AbortController();
    if (this.isCancelled) this.abort();
    return this.controller.signal;
  }

  cancel(isTimeout: boolean): void {
    this.code ??= isTimeout ? 'ERR_TIMEOUT' : 'ERR_ABORTED';
    this.abort();
  }

  private abort(): void {
    if (this.controller === undefined || this.controller.signal.aborted) return;
    const message = this.code === 'ERR_TIMEOUT' ? 'the call has timed out.' : 'the call was cancelled.';
    this.controller.abort(new TuttiError(this.code!, message));
  }
}
