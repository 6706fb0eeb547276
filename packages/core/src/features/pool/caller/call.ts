/** One call to a pool, from the caller's side. */
import { TuttiError } from '../../../errors.js';
import { Answers, type CallLimits } from '../../rpc/answers.js';
import type { Outgoing } from '../protocol.js';
import type { Entry } from './call-queue.js';
import type { StreamBuffer } from './stream.js';

/** The target of a call that any rank may run, until one has taken it. */
export const ANY = -2;

/** Where a call's outcome goes: to a promise, or to a stream. */
export interface Receiver {
  resolve(result: unknown): void;
  reject(error: TuttiError): void;
}

export interface CallRequest {
  /** A rank, ALL or ANY. */
  readonly target: number;
  readonly method: number;
  readonly name: string;
  readonly args: unknown[];
  readonly limits: CallLimits;
}

export class PoolCall extends Answers {
  /** Its arguments. They are dropped once no rank can need them. */
  record: Outgoing | undefined = undefined;
  bytes = 0;
  /** Its place in each queue that it has been put in. */
  entries: Entry[] = [];
  /** How many ranks have taken it and have not sent their last record. */
  holders = 0;
  /** When the pool saw that a rank had taken it. */
  startedAt: number | undefined = undefined;
  /** The longest time that a rank has reported for it. */
  ranMs: number | undefined = undefined;
  isOver = false;
  stream: StreamBuffer | undefined = undefined;
  clearTimer: (() => void) | undefined = undefined;
  readonly limits: CallLimits;

  constructor(
    readonly id: number,
    { name, target, limits }: CallRequest,
    readonly madeAt: number,
    readonly receiver: Receiver,
    private readonly owner: { readonly size: number; cancel(call: PoolCall): void },
  ) {
    super(name, target, owner.size);
    this.limits = limits;
  }

  /** Its signal has fired. */
  interrupt(): void {
    this.owner.cancel(this);
  }

  /** Whether its signal has fired or its time has passed, though the listener or the timer may not have run yet. */
  isDue(now: number): boolean {
    const { signal, timeoutMs = Infinity } = this.limits;
    return signal?.aborted === true || now >= this.madeAt + timeoutMs;
  }

  /** The error of a call that is due. */
  limitError(): TuttiError {
    const { signal, timeoutMs } = this.limits;
    if (signal?.aborted) return this.abortError(signal);
    return this.timeoutError(timeoutMs!, this.startedAt === undefined ? [] : undefined);
  }

  closedError(why: string): TuttiError {
    return new TuttiError('ERR_CLOSED', `${this.name}: the pool was closed ${why}.`);
  }
}
