/** Runs the `Steps` of some work on a device, which are a generator that yields whatever it waits for. */
import { actFor, type Claimant } from '../data/claims.js';
import type { Pending, Steps, Stopping, Work } from '../data/work.js';
import { reasonOf, TuttiError } from '../errors.js';
import type { Context } from '../runtime/context.js';
import { Countdown } from '../runtime/countdown.js';

/** A failed operation waits this long for a device to stop writing, and then gives up on it. */
const DRAIN_MS = 5000;

export class Job implements Work {
  isRunning = false;
  private work: Work | undefined;
  private waiting: Countdown | undefined;
  private value: unknown;
  private ended = false;

  /** `wake` asks for a call of `advance`. What the steps throw fails the communicator. */
  constructor(
    private readonly context: Context,
    private readonly operation: Claimant,
    private readonly steps: Steps,
    private readonly wake = (): void => void context.advance(),
  ) {}

  advance(): 'waiting' | 'working' | 'done' {
    try {
      this.isRunning = true;
      while (this.context.failure === undefined && !this.ended) {
        const state = this.work?.advance() ?? (this.waiting === undefined ? 'done' : 'waiting');
        if (state !== 'done') return state;
        const { value } = this;
        this.work = undefined;
        this.value = undefined;
        const next = actFor(this.operation, () => this.steps.next(value));
        if (next.done) this.ended = true;
        // `Work` has no common class, and a `Pending` may be any thenable of a user's, so only shape tells them apart.
        else if (next.value && 'advance' in next.value) this.work = next.value;
        else if (next.value) this.follow(next.value);
      }
    } catch (thrown) {
      this.fail(thrown);
    } finally {
      this.isRunning = false;
    }
    return this.context.failure === undefined ? 'done' : 'waiting';
  }

  private follow(pending: Pending<unknown>): void {
    const waiting = new Countdown(1);
    this.waiting = waiting;
    pending.then(
      (value) => {
        this.waiting = undefined;
        this.value = value;
        waiting.tick();
        if (!this.isRunning && !this.ended) this.wake();
      },
      (thrown) => {
        this.waiting = undefined;
        waiting.tick();
        if (!this.ended) this.fail(thrown);
      },
    );
  }

  private fail(cause: unknown): void {
    const { context } = this;
    const what = this.operation.describe();
    if (!(cause instanceof TuttiError && cause.code === 'ERR_NATIVE')) return context.failFrom(what, cause);
    const message = `rank ${context.rank} failed in ${what}: ${reasonOf(cause)}`;
    context.fail(new TuttiError('ERR_NATIVE', message, { ranks: [context.rank], cause }));
  }

  /** The steps' `finally` blocks run once the device has stopped, so what they free is no longer in use. */
  cancel(): Stopping | void {
    const stopping = this.work?.cancel() ?? this.waiting;
    this.work = undefined;
    this.ended = true;
    const cleanUp = (): void => {
      try {
        this.steps.return();
      } catch {
        // The operation has already failed, and that first error is the one to report.
      }
    };
    if (stopping === undefined) return cleanUp();
    const stopped = new Countdown(1);
    const limit = setTimeout(() => stopped.tick(), DRAIN_MS);
    stopping.after(() => {
      cleanUp();
      clearTimeout(limit);
      stopped.tick();
    });
    return stopped;
  }
}
