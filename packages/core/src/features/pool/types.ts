/** The types of `spawn`. */
import type { CallLimits } from '../rpc/answers.js';
import type { LaunchOptions } from '../launch/launch.js';

/** How many ranks `spawn` starts, and how. `data` goes to the module's default export. */
export interface SpawnOptions extends LaunchOptions {
  /** How many lost ranks are replaced, over the pool's whole life. None by default. */
  restarts?: number;
  /** TUTTI_JOIN_TIMEOUT_MS: how long the others wait for a rank that is loading its module or running its set-up. */
  joinTimeoutMs?: number | string;
}

/** A module's named functions without their first parameter, as a caller sees them on one rank or on all. */
export type PoolMethods<Module, Way extends 'one' | 'all'> = {
  readonly [
    Name in keyof Module as Module[Name] extends (...args: never) => unknown ? Exclude<Name, 'default'> & string : never
  ]: Module[Name] extends (comm: never, ...args: infer Args) => infer Result
    ? (...args: Args) => Promise<Way extends 'all' ? Awaited<Result>[] : Awaited<Result>>
    : never;
};

/** The ways to call a pool. Arguments and results are structured clones. */
export interface PoolCalls<Module> {
  /** Calls every rank, and gives the results in rank order. Such calls run one at a time, and may use collectives. */
  readonly all: PoolMethods<Module, 'all'>;
  /** Calls the rank with the fewest calls under way. */
  readonly any: PoolMethods<Module, 'one'>;
  /** Calls one rank. */
  at(rank: number): PoolMethods<Module, 'one'>;
  /** The same calls, with a signal or a timeout that ends each of them alone. */
  with(limits: CallLimits): PoolCalls<Module>;
}

/** Ranks that wait for calls from the program that has started them. */
export interface Pool<Module> extends PoolCalls<Module>, AsyncDisposable {
  /** The number of ranks. */
  readonly size: number;
  /** Refuses new calls, waits for the others, and ends the ranks. Idempotent. */
  close(): Promise<void>;
}
