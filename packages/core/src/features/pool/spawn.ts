/** `spawn`, and the objects that its user holds. */
import { checkInteger, checkOptions } from '../../checks.js';
import { TuttiError } from '../../errors.js';
import { ALL, checkLimits, type CallLimits } from '../rpc/answers.js';
import { stubsOf } from '../rpc/methods.js';
import { LAUNCH_OPTIONS, planOf } from '../launch/launch.js';
import { LIMIT } from '../../values.js';
import { checkValue } from '../../variables.js';
import { ANY } from './call.js';
import { timeoutsOf } from './latecomers.js';
import { Supervisor } from './supervisor.js';
import type * as api from './types.js';

type Stubs = ReturnType<typeof stubsOf>;

const KNOWN = new Set([...LAUNCH_OPTIONS, 'restarts', 'joinTimeoutMs']);

class Calls implements Record<keyof api.PoolCalls<object>, unknown> {
  readonly #supervisor: Supervisor;
  readonly #limits: CallLimits;
  readonly #stubs = new Map<number, Stubs>();

  constructor(supervisor: Supervisor, limits: CallLimits) {
    this.#supervisor = supervisor;
    this.#limits = limits;
  }

  /** A server handles a request's failures in one place, so even a refusal at the call is a rejection. */
  #call(target: number, method: number, args: unknown[]): Promise<unknown> {
    const { names, closing, failure, dispatcher } = this.#supervisor;
    try {
      if (closing !== undefined) throw new TuttiError('ERR_CLOSED', `${names![method]}: the pool is closed.`);
      if (failure !== undefined) throw failure;
      return dispatcher.call(target, method, names![method], args, this.#limits);
    } catch (error) {
      return Promise.reject(error as TuttiError);
    }
  }

  #stubsFor(target: number): Stubs {
    if (!this.#stubs.has(target))
      this.#stubs.set(
        target,
        stubsOf(this.#supervisor.names!, (method, args) => this.#call(target, method, args)),
      );
    return this.#stubs.get(target)!;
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

class Pool extends Calls implements Record<keyof api.Pool<object>, unknown> {
  readonly size: number;
  readonly #supervisor: Supervisor;

  constructor(supervisor: Supervisor) {
    super(supervisor, {});
    this.size = supervisor.dispatcher.size;
    this.#supervisor = supervisor;
  }

  close(): Promise<void> {
    return this.#supervisor.close();
  }

  [Symbol.asyncDispose](): Promise<void> {
    return this.close();
  }
}

/**
 * Starts ranks that wait for calls. The module's named functions are the pool's methods, each called as `(comm, ...args)`.
 * Its default export, if any, is first called as `(comm, data)`. For their types, write `spawn<typeof import('../../pool/job.js')>`.
 */
export async function spawn<Module = Record<string, (comm: never, ...args: unknown[]) => unknown>>(
  module: URL | string | (() => object),
  options: api.SpawnOptions,
): Promise<api.Pool<Module>> {
  const { restarts = 0, joinTimeoutMs, ...others } = checkOptions('spawn', options, KNOWN);
  const supervisor = new Supervisor(
    planOf('spawn', module, others, true),
    checkValue('spawn', 'restarts', restarts, LIMIT),
    timeoutsOf({ timeoutMs: others.timeoutMs, joinTimeoutMs }),
  );
  await supervisor.start();
  return new Pool(supervisor) as unknown as api.Pool<Module>;
}
