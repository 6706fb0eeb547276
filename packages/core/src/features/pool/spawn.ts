/** `spawn`, and the objects that its user holds. */
import { platform } from '#platform';
import { checkInteger } from '../../checks.js';
import { TuttiError } from '../../errors.js';
import { ALL, checkLimits, type CallLimits } from '../rpc/answers.js';
import { stubsOf } from '../rpc/methods.js';
import { ANY, type Receiver } from './caller/call.js';
import { Stream, StreamBuffer } from './caller/stream.js';
import { Supervisor } from './caller/supervisor.js';
import { systemClock } from './clock.js';
import { closeTimeoutOf, poolPlanOf } from './options.js';
import { forgetTransfers } from './transfer.js';
import type { Pool, PoolCalls, PoolStats, SpawnOptions } from './types.js';

type Stubs = ReturnType<typeof stubsOf>;

class Calls implements Record<keyof PoolCalls<object>, unknown> {
  readonly #supervisor: Supervisor;
  readonly #limits: CallLimits;
  readonly #stubs = new Map<number, Stubs>();

  constructor(supervisor: Supervisor, limits: CallLimits) {
    this.#supervisor = supervisor;
    this.#limits = limits;
  }

  #call(target: number, method: number, args: unknown[]): unknown {
    const { names, streams } = this.#supervisor.methods!;
    if (target === ALL || !streams.includes(names[method]))
      return new Promise((resolve, reject) => this.#submit(target, method, args, { resolve, reject }));
    const buffer = new StreamBuffer();
    this.#submit(target, method, args, buffer);
    return new Stream(buffer);
  }

  /** A server handles a request's failures in one place, so even a refusal goes to the receiver, and is not thrown. */
  #submit(target: number, method: number, args: unknown[], receiver: Receiver): void {
    const { methods, closing, failure, dispatcher } = this.#supervisor;
    const name = methods!.names[method];
    try {
      if (closing !== undefined) throw new TuttiError('ERR_CLOSED', `${name}: the pool is closed.`);
      if (failure !== undefined) throw failure;
      if (target === ALL && methods!.streams.includes(name))
        throw new TuttiError(
          'ERR_UNSUPPORTED',
          `${name} is a generator, and streams from one rank. Call it by \`at\` or \`any\`.`,
        );
      const stream = receiver instanceof StreamBuffer ? receiver : undefined;
      dispatcher.call({ target, method, name, args, limits: this.#limits }, receiver, stream);
    } catch (error) {
      forgetTransfers(args);
      receiver.reject(error as TuttiError);
    }
  }

  #stubsFor(target: number): Stubs {
    let stubs = this.#stubs.get(target);
    if (stubs === undefined) {
      stubs = stubsOf(this.#supervisor.methods!.names, (method, args) => this.#call(target, method, args));
      this.#stubs.set(target, stubs);
    }
    return stubs;
  }

  get all(): Stubs {
    return this.#stubsFor(ALL);
  }

  get any(): Stubs {
    return this.#stubsFor(ANY);
  }

  at(rank: unknown): Stubs {
    return this.#stubsFor(checkInteger('at', 'rank', rank, 0, this.#supervisor.dispatcher.size - 1));
  }

  with(limits: unknown): Calls {
    return new Calls(this.#supervisor, checkLimits(limits, this.#limits));
  }
}

class RunningPool extends Calls implements Record<keyof Pool<object>, unknown> {
  readonly size: number;
  readonly #supervisor: Supervisor;

  constructor(supervisor: Supervisor) {
    super(supervisor, {});
    this.size = supervisor.dispatcher.size;
    this.#supervisor = supervisor;
  }

  stats(): PoolStats {
    const { dispatcher, restarts } = this.#supervisor;
    return { ...dispatcher.stats(), restarts };
  }

  close(options?: unknown): Promise<void> {
    return this.#supervisor.close(closeTimeoutOf(options));
  }

  [Symbol.asyncDispose](): Promise<void> {
    return this.close();
  }
}

/**
 * Starts ranks that wait for calls. The module's named functions are the pool's methods, each called as `(comm, ...args)`.
 * Its default export, if any, is first called as `(comm, data)`. For their types, write `spawn<typeof import('./job.js')>`.
 */
export async function spawn<Module = Record<string, (comm: never, ...args: unknown[]) => unknown>>(
  module: URL | string | (() => object),
  options: SpawnOptions,
): Promise<Pool<Module>> {
  const supervisor = new Supervisor(await poolPlanOf(module, options), systemClock());
  await supervisor.start((plan, events) => platform.startPool(plan, events));
  return new RunningPool(supervisor) as unknown as Pool<Module>;
}
