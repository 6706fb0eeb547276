/** The types of `comm.service`. */
import type { CallLimits } from '../rpc/answers.js';
import type { Handle } from '../../runtime/handle.js';

/** The functions among `Handlers`, as a caller sees them: on one rank, on all, or with no answer. */
export type ServiceMethods<Handlers, Way extends 'one' | 'all' | 'post'> = {
  readonly [
    Name in keyof Handlers as Handlers[Name] extends (...args: never) => unknown ? Name & string : never
  ]: Handlers[Name] extends (...args: infer Args) => infer Result
    ? (...args: Args) => Way extends 'post' ? void : Handle<Way extends 'all' ? Awaited<Result>[] : Awaited<Result>>
    : never;
};

/** The ways to call a service. Arguments and results are structured clones. */
export interface ServiceCalls<Handlers> {
  /** Calls one rank, which may be this one. */
  at(rank: number): ServiceMethods<Handlers, 'one'>;
  /** Calls every rank, and gives the results in rank order. */
  readonly all: ServiceMethods<Handlers, 'all'>;
  /** The same calls, with a signal or a timeout that ends each of them alone. */
  with(limits: CallLimits): ServiceCalls<Handlers>;
}

/** Functions that every rank offers to every other. Calls bypass the order of collectives. */
export interface Service<Handlers> extends ServiceCalls<Handlers>, AsyncDisposable {
  /** Calls a rank without waiting for an answer. An error rejects this rank's next `settle`. */
  post(rank: number): ServiceMethods<Handlers, 'post'>;
  /**
   * The signal of the handler that is starting, which fires when its call is cancelled or times out, or the communicator fails.
   * A handler must read it before its first `await`.
   */
  readonly signal: AbortSignal;
  /** Waits until every rank has room for more posts from this one. */
  drain(limits?: CallLimits): Handle<void>;
  /** Collective. Waits until every call and post has finished, those that handlers have made too. */
  settle(options?: CallLimits & { label?: string }): Handle<void>;
  /** Collective, and idempotent. It settles first. */
  close(options?: CallLimits & { label?: string }): Handle<void>;
}
