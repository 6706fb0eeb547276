/** Runs the body of a composed call: a generator that yields handles and is resumed with their results. */
import { actFor } from '../data/claims.js';
import type { Work } from '../data/work.js';
import { invalid } from '../errors.js';
import { show } from '../wording.js';
import { Call } from './call.js';
import type { Context } from './context.js';
import { PendingHandle } from './handle.js';
import { Operation, type Scope } from './operation.js';
import { Queue } from './queue.js';

export type Body<C extends Context> = (scope: Scope<C>) => Generator<unknown, unknown, never>;

export class Composition<C extends Context> implements Work, Scope<C> {
  readonly queue: Queue;
  private steps: Generator<unknown, unknown, unknown> | undefined;
  private awaited: { result: unknown }[] = [];
  /** How many of `awaited` are known to have settled. */
  private ready = 0;
  private yieldedList = false;
  /** The sends and receives that the body started. They use the call's buffers, so the call ends only after them. */
  private readonly messages = new Set<Operation>();

  constructor(
    readonly context: C,
    readonly parent: Call,
    private readonly body: Body<C>,
  ) {
    this.queue = new Queue(context, false);
  }

  advance(): 'waiting' | 'working' | 'done' {
    const { context, queue } = this;
    const moved = queue.advance();
    if (context.failure !== undefined) return 'waiting';
    if (queue.ended && this.isDrained()) return 'done';
    if (queue.ended || !this.isReady()) return moved ? 'working' : 'waiting';
    // The body runs a few steps at a time, so that one of many short calls does not keep the thread from the event
    // loop.
    for (let step = 0; step < 16 && !queue.ended && context.failure === undefined && this.isReady(); step++) {
      context.runUserCode(this.parent.describe(), () => actFor(this.parent, () => this.resume()));
    }
    return queue.ended && this.isDrained() ? 'done' : 'working';
  }

  adopt(message: Operation): void {
    if (message.settled) return;
    this.messages.add(message);
    message.onSettled = (): void => {
      this.messages.delete(message);
      this.context.advance();
    };
  }

  private isReady(): boolean {
    for (; this.ready < this.awaited.length; this.ready++) {
      const awaited = this.awaited[this.ready];
      if (awaited instanceof Operation && !awaited.settled) return false;
    }
    return true;
  }

  private isDrained(): boolean {
    return this.queue.head === undefined && this.messages.size === 0;
  }

  private resume(): void {
    this.steps ??= this.start();
    const { steps } = this;
    const results = this.awaited.map(({ result }) => result);
    // Only a cancelled receive, or another communicator's operation, fails without failing this one.
    const failure = this.awaited.map((one) => (one instanceof Operation ? one.failure : undefined)).find(Boolean);
    if (failure !== undefined) failure.observed = true;
    const { done, value } = failure ? steps.throw(failure.error) : steps.next(this.yieldedList ? results : results[0]);
    if (done) {
      this.parent.result = value;
      this.queue.ended = true;
    }
    this.yieldedList = Array.isArray(value);
    const handles: unknown[] = Array.isArray(value) ? value : [value];
    this.awaited = done ? [] : handles.map((handle) => this.open(handle));
    this.ready = 0;
  }

  private start(): Generator<unknown, unknown, unknown> {
    const steps = this.body(this) as Generator<unknown, unknown, unknown> | undefined;
    if (typeof steps?.next === 'function' && !(Symbol.asyncIterator in steps)) return steps;
    throw invalid(`its body must be a generator function (function*), but returned ${show(steps)}.`);
  }

  private open(handle: unknown): { result: unknown } {
    const opened = PendingHandle.open(handle);
    if (opened === undefined)
      throw invalid(`its body must yield a handle or an array of handles, but yielded ${show(handle)}.`);
    if (!(opened instanceof Operation) || opened.settled) return opened;
    if (opened instanceof Call && opened.scope.context === this.context && opened.scope !== this) {
      throw invalid(`its body yielded ${opened.describe()}, which is queued behind it. Call it on \`inner\`.`);
    }
    opened.onSettled ??= (): void => void this.context.advance();
    return opened;
  }

  cancel(): void {
    this.queue.ended = true;
    this.queue.failAll(this.context.failure!);
    // This runs the body's `finally` blocks. Whatever they throw is secondary to the failure.
    this.context.runUserCode(this.parent.describe(), () => this.steps?.return(undefined));
  }
}
