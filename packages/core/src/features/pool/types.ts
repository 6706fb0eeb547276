/** The types of `spawn`. */
import type { CallLimits } from '../rpc/answers.js';
import type { LaunchOptions } from '../launch/launch.js';

/** How many ranks `spawn` starts, and how. `data` goes to the module's default export. */
export interface SpawnOptions extends LaunchOptions {
  /** How many lost ranks are replaced, over the pool's whole life. None by default. */
  restarts?: number;
  /** TUTTI_JOIN_TIMEOUT_MS: how long the others wait for a rank that is loading its module or running its set-up. */
  joinTimeoutMs?: number | string;
  /**
   * The most calls that a rank has under way. Without it that is 256, and a call by `any` starts beside others only once no
   * rank has been idle for 200 ms.
   */
  concurrency?: number;
  /** The most calls that may wait for a rank. Another rejects at once with `ERR_OUT_OF_MEMORY`. */
  maxQueue?: number;
  /** Variables that the ranks get besides this program's own. One that is `undefined` is removed. Not in a browser. */
  env?: Readonly<Record<string, string | undefined>>;
  /** Limits on each rank's JavaScript engine. A rank that runs out of memory is lost. Not in a browser. */
  resourceLimits?: ResourceLimits;
}

/** As the `resourceLimits` of Node's `Worker`, in MiB. They do not count typed arrays. */
export interface ResourceLimits {
  /** The main heap. */
  maxOldGenerationSizeMb?: number;
  /** The heap for new objects. */
  maxYoungGenerationSizeMb?: number;
  /** The memory for generated code. Only for threads. */
  codeRangeSizeMb?: number;
  /** The stack. Only for threads. */
  stackSizeMb?: number;
}

/** The items of a method that is a generator. Leaving a `for await` loop, or an `await using`, ends the method. */
export interface PoolStream<Item, Result = void> extends AsyncDisposable {
  /** The next item, or at the end what the generator has returned. It rejects as the promise of any other call would. */
  next(): Promise<IteratorResult<Item, Result>>;
  /** Drops the unread items, and cancels the call. */
  return(): Promise<IteratorReturnResult<undefined>>;
  /** The stream is its own iterator, so it can be read only once. */
  [Symbol.asyncIterator](): PoolStream<Item, Result>;
}

/** What a pool's calls are doing now, and totals since its start. */
export interface PoolStats {
  /** The calls that no rank has taken yet. */
  readonly queued: number;
  /** The calls that a rank has taken, and that have not settled. */
  readonly running: number;
  /** The calls that have resolved, with the streams that have ended or that their reader has left. */
  readonly finished: number;
  /** The calls that were accepted, and then threw, were cancelled, timed out or were lost. */
  readonly failed: number;
  /** The calls that were refused because the pool was full. */
  readonly refused: number;
  /** The lost ranks that have been replaced. */
  readonly restarts: number;
  /** How long the finished and failed calls waited for a rank, in all. */
  readonly waitingMs: number;
  /** How long the finished and failed calls ran, in all. */
  readonly runningMs: number;
}

/** What the caller gets from a method that returns `Result`. A generator gives a stream, which only one rank can. */
export type PoolResult<Result, Way extends 'one' | 'all'> = [0] extends [1 & Result]
  ? Promise<Way extends 'all' ? Result[] : Result>
  : [Result] extends [never]
    ? Promise<never>
    : [Result] extends [AsyncIterable<unknown> | IterableIterator<unknown>]
      ? Way extends 'all'
        ? never
        : PoolStreamOf<Result>
      : Promise<Way extends 'all' ? Awaited<Result>[] : Awaited<Result>>;

/** The stream of a generator, by the type that it is declared to return. */
export type PoolStreamOf<Result> =
  Result extends AsyncGenerator<infer Item, infer Last, never>
    ? PoolStream<Item, Last>
    : Result extends Generator<infer Item, infer Last, never>
      ? PoolStream<Item, Last>
      : Result extends AsyncIterable<infer Item> | Iterable<infer Item>
        ? PoolStream<Item, unknown>
        : never;

/** A module's named functions without their first parameter, as a caller sees them. Calls to all leave the generators out. */
export type PoolMethods<Module, Way extends 'one' | 'all'> = {
  readonly [
    Name in keyof Module as Module[Name] extends (...args: never) => infer Result
      ? [PoolResult<Result, Way>] extends [never]
        ? never
        : Exclude<Name, 'default'> & string
      : never
  ]: Module[Name] extends (comm: never, ...args: infer Args) => infer Result
    ? (...args: Args) => PoolResult<Result, Way>
    : never;
};

/** The ways to call a pool. Arguments and results are structured clones. */
export interface PoolCalls<Module> {
  /** Calls every rank, and gives the results in rank order. Such calls run one at a time, and may use collectives. */
  readonly all: PoolMethods<Module, 'all'>;
  /** Calls the first rank that can start the call. */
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
  /** Counts the calls, and the time that they have taken. */
  stats(): PoolStats;
  /**
   * Refuses new calls, waits for the others, and ends the ranks. After `timeoutMs`, which may be 0, the calls that are left
   * reject with `ERR_CLOSED`. It may be called again, with a shorter timeout.
   */
  close(options?: { timeoutMs?: number | string }): Promise<void>;
}
