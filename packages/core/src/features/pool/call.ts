/** One call to a pool, from the caller's side. */
import type { TuttiError } from '../../errors.js';
import { Answers, type CallLimits } from '../rpc/answers.js';
import type { Payload } from '../rpc/records.js';
import { unwatchSignal, watchSignal } from '../../runtime/signals.js';

/** In place of a rank, until one is chosen. */
export const ANY = -2;
export const LONGEST_TIMER_MS = 2 ** 31 - 1;

export class PoolCall extends Answers {
  readonly promise: Promise<unknown>;
  /** Its bytes are held only until it is sent. */
  payload: Payload | undefined;
  bytes = 0;
  isOver = false;
  private resolve!: (result: unknown) => void;
  private reject!: (error: TuttiError) => void;
  private timer: ReturnType<typeof setTimeout> | undefined;

  /** `ended` is called once, as the promise settles. */
  constructor(
    readonly id: number,
    readonly method: number,
    name: string,
    target: number,
    size: number,
    private readonly limits: CallLimits,
    private readonly ended: (call: PoolCall) => void,
  ) {
    super(name, target, size);
    this.promise = new Promise((resolve, reject) => {
      this.resolve = resolve;
      this.reject = reject;
    });
  }

  watchLimits(): void {
    const { signal, timeoutMs = Infinity } = this.limits;
    if (signal !== undefined) watchSignal(signal, this);
    if (timeoutMs > LONGEST_TIMER_MS) return;
    this.timer = setTimeout(() => this.end(this.timeoutError(timeoutMs, this.payload ? [] : undefined)), timeoutMs);
  }

  interrupt(): void {
    this.end(this.abortError(this.limits.signal!));
  }

  endIfAborted(): boolean {
    if (this.limits.signal?.aborted) this.interrupt();
    return this.isOver;
  }

  /** Without an error, it ends as its answers say. */
  end(error = this.hasThrown ? this.error() : undefined): void {
    if (this.isOver) return;
    this.isOver = true;
    if (this.timer !== undefined) clearTimeout(this.timer);
    if (this.limits.signal !== undefined) unwatchSignal(this.limits.signal, this);
    if (error === undefined) this.resolve(this.result);
    else this.reject(error);
    this.ended(this);
  }
}
