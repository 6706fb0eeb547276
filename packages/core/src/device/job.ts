/** Work on a device, written as a generator that yields whatever it waits for. */
import type { Pending } from '../backend/device-link.js';
import type { Stopping, Work } from '../calls/call.js';
import { actFor, type Claimant } from '../data/claims.js';
import { TuttiError } from '../errors.js';
import type { Context } from '../runtime/context.js';
import { messageOf } from '../wording.js';

export type Steps<T = void> = Generator<Pending<unknown> | Work | void, T, unknown>;

/** A failed operation waits this long for a device to stop writing, and then gives up on it. */
const LONGEST_LINGER_MS = 5000;

export class Job implements Work {
  private work: Work | undefined;
  private pending: Pending<unknown> | undefined;
  private value: unknown;
  private ended = false;

  /** `what` is the operation, and `wake` asks for a call of `advance`. What the steps throw fails the communicator. */
  constructor(
    private readonly context: Context,
    private readonly what: Claimant,
    private readonly steps: Steps,
    private readonly wake = (): void => void context.advance(),
  ) {}

  advance(): 'waiting' | 'working' | 'done' {
    try {
      while (this.context.failure === undefined && !this.ended) {
        const state = this.work?.advance() ?? (this.pending === undefined || this.pending.done ? 'done' : 'waiting');
        if (state !== 'done') return state;
        const { value } = this;
        this.work = this.pending = this.value = undefined;
        const next = actFor(this.what, () => this.steps.next(value));
        if (next.done) this.ended = true;
        else if (next.value && 'advance' in next.value) this.work = next.value;
        else if (next.value) this.follow(next.value);
      }
    } catch (thrown) {
      this.fail(thrown);
    }
    return this.context.failure === undefined ? 'done' : 'waiting';
  }

  private follow(pending: Pending<unknown>): void {
    this.pending = pending;
    pending.then(
      (value) => {
        if (this.pending !== pending) return;
        [this.pending, this.value] = [undefined, value];
        this.wake();
      },
      (thrown) => {
        if (this.pending !== pending) return;
        this.pending = undefined;
        this.fail(thrown);
      },
    );
  }

  private fail(cause: unknown): void {
    const { context } = this;
    if (!(cause instanceof TuttiError && cause.code === 'ERR_NATIVE'))
      return context.failFrom(this.what.describe(), cause);
    const why = messageOf(cause).slice(cause.code.length + 2);
    const message = `rank ${context.rank} failed in ${this.what.describe()}: ${why}`;
    context.fail(new TuttiError('ERR_NATIVE', message, { ranks: [context.rank], cause }));
  }

  /** The steps' `finally` blocks run once the device has stopped, so what they free is no longer in use. */
  cancel(): Stopping | void {
    const { pending } = this;
    const stopping = this.work?.cancel()?.over ?? (pending?.done ? undefined : pending);
    this.work = this.pending = undefined;
    this.ended = true;
    const cleanUp = (): void => {
      try {
        this.steps.return();
      } catch {
        // It is secondary to the failure.
      }
    };
    if (stopping === undefined) return cleanUp();
    const over = new Promise<void>((resolve) => {
      const limit = setTimeout(resolve, LONGEST_LINGER_MS);
      const stopped = (): void => (cleanUp(), clearTimeout(limit), resolve());
      stopping.then(stopped, stopped);
    });
    return { over };
  }
}
