/** Making, settling and closing a service, which are collectives, and the object that its user holds. */
import { COLLECTIVES } from '../../runtime/calls/collectives.js';
import { checkOptions, NO_OPTIONS, type Given } from '../../checks.js';
import { invalid, TuttiError } from '../../errors.js';
import type { FullContext } from '../../membership/create.js';
import { ALL, checkLimits, type CallLimits } from '../rpc/answers.js';
import { Methods, stubsOf } from '../rpc/methods.js';
import { PendingHandle, type Handle } from '../../runtime/handle.js';
import { Operation } from '../../runtime/operation.js';
import { ServiceOperation } from './operations.js';
import { ServiceState } from './state.js';
import { show } from '../../wording.js';
import { checkOpen, rankOf } from '../../api/arguments.js';
import { submitComposed } from '../../api/compose.js';
import type * as api from './types.js';
import { barrier, reduceOnAll } from '../../api/whole.js';

type Stubs = ReturnType<typeof stubsOf>;

const COLLECTIVE_OPTIONS = new Set(['label', 'signal', 'timeoutMs']);

function checkServing(state: ServiceState, where: string): void {
  if (state.isClosed) throw new TuttiError('ERR_CLOSED', `${where}: the service is closed.`);
  checkOpen(state.context, where);
}

class Calls implements Record<keyof api.ServiceCalls<object>, unknown> {
  readonly #state: ServiceState;
  readonly #limits: CallLimits;
  readonly #stubs = new Map<number, Stubs>();

  constructor(state: ServiceState, limits: CallLimits) {
    this.#state = state;
    this.#limits = limits;
  }

  #stubsFor(target: number): Stubs {
    const state = this.#state;
    if (!this.#stubs.has(target)) {
      const call = (method: number, args: unknown[]): unknown => {
        checkServing(state, state.methods.names[method]);
        return state.call(target, method, args, this.#limits as Given);
      };
      this.#stubs.set(target, stubsOf(state.methods.names, call));
    }
    return this.#stubs.get(target)!;
  }

  at(rank: unknown): Stubs {
    return this.#stubsFor(rankOf(this.#state.context, 'at', 'rank', rank));
  }

  get all(): Stubs {
    return this.#stubsFor(ALL);
  }

  with(limits: unknown): Calls {
    return new Calls(this.#state, checkLimits(limits, this.#limits));
  }
}

class Service extends Calls implements Record<keyof api.Service<object>, unknown> {
  readonly #state: ServiceState;
  readonly #posts: Stubs[] = [];
  #closing: Handle<unknown> | undefined;

  constructor(state: ServiceState) {
    super(state, {});
    this.#state = state;
  }

  get signal(): AbortSignal {
    return this.#state.handlers.signal;
  }

  post(given: unknown): Stubs {
    const state = this.#state;
    const rank = rankOf(state.context, 'post', 'rank', given);
    this.#posts[rank] ??= stubsOf(state.methods.names, (method, args) => {
      checkServing(state, 'post');
      state.post(rank, method, args);
    });
    return this.#posts[rank];
  }

  drain(limits?: unknown): Handle<void> {
    checkServing(this.#state, 'drain');
    return this.#state.drain(checkLimits(limits, {}) as Given);
  }

  settle(options?: unknown): Handle<unknown> {
    return settle(this.#state, 'service.settle', options, false);
  }

  close(options?: unknown): Handle<unknown> {
    this.#closing ??= settle(this.#state, 'service.close', options, true);
    return this.#closing;
  }

  /** After a failure, or the communicator's own close, there is nothing to wait for and no second error to add. */
  async [Symbol.asyncDispose](): Promise<void> {
    const { failure, closing } = this.#state.context;
    if (failure === undefined && closing === undefined) await this.close();
  }
}

/**
 * Each rank waits for its own calls and posts, and then all add up how many they have ever made. If the total is that of
 * the round before, no handler has made another in between, so none is left (Mattern's counting waves, 1987).
 */
function settle(state: ServiceState, name: string, given: unknown, closes: boolean): Handle<unknown> {
  const { context } = state;
  checkServing(state, name);
  const options = checkOptions(name, given, COLLECTIVE_OPTIONS);
  const waves = submitComposed(context, { name, signature: `service ${state.id}` }, options, function* (inner) {
    let made = -1;
    let before;
    do {
      before = made;
      yield state.quiet(inner);
      made = yield reduceOnAll(inner, COLLECTIVES.allReduce, state.made, undefined);
    } while (made !== before);
    if (closes) state.close();
  });
  // A post's error is its sender's alone, and so must not come from the collective, which would fail on every rank.
  const outcome = new ServiceOperation(context, name, ALL, NO_OPTIONS, Infinity, () => undefined);
  const operation = PendingHandle.open(waves);
  const end = (): void => {
    const failure = operation instanceof Operation ? operation.failure : undefined;
    const error = failure === undefined ? state.takePostError() : undefined;
    if (failure !== undefined) outcome.fail(failure);
    else if (error !== undefined) outcome.reject(error);
    else outcome.succeed();
  };
  if (operation instanceof Operation && !operation.settled) operation.onSettled = end;
  else end();
  return outcome.toHandle();
}

export function openService(context: FullContext, handlers: unknown, given: unknown): Handle<unknown> {
  const name = 'service';
  checkOpen(context, name);
  const options = checkOptions(name, given, COLLECTIVE_OPTIONS);
  const methods = typeof handlers === 'object' && handlers !== null ? new Methods(handlers) : undefined;
  const prototype: unknown = methods && Object.getPrototypeOf(handlers);
  // A class's methods are its prototype's, and would be left out in silence. Any realm's Object.prototype has none above it.
  if (methods === undefined || methods.names.length === 0 || (prototype && Object.getPrototypeOf(prototype) !== null))
    throw invalid(`${name}: \`handlers\` must be a plain object with functions of its own, but is ${show(handlers)}.`);
  return submitComposed(context, { name, signature: methods.names.join(', ') }, options, function* (inner) {
    const state = new ServiceState(context, methods, context.services);
    // No rank may send until every rank listens.
    yield barrier(inner, undefined);
    return new Service(state);
  });
}
