/** Making and closing a window, which are collectives, and the object that its user holds. */
import { COLLECTIVES } from '../runtime/calls/collectives.js';
import { checkCount, checkOptions } from '../checks.js';
import { checkDType, type TypedArray } from '../data/dtypes.js';
import { TuttiError } from '../errors.js';
import type { FullContext } from '../membership/create.js';
import type { Handle } from '../runtime/handle.js';
import type { Scope } from '../runtime/operation.js';
import { WindowState } from '../windows/state.js';
import { checkOpen, enter, optionNames, rankOf, refuseAlgorithm } from './arguments.js';
import { gather } from './blocks.js';
import { submitComposed } from './compose.js';
import { barrier } from './whole.js';
import { EveryTarget, WAIT_OPTIONS, Target, type OpenWindow } from './window-target.js';
import type * as api from './window-types.js';

const KNOWN = optionNames();
/** The address that a rank gives for its part if that is outside the shared heap. */
const NO_ADDRESS = -1;

class Window implements Record<keyof api.Window, unknown> {
  readonly all: EveryTarget;
  readonly #owner: OpenWindow;
  readonly #targets: Target[] = [];
  #closing: Handle<unknown> | undefined;

  constructor(state: WindowState) {
    this.#owner = {
      state,
      checkOpen: (where): void => {
        if (this.#closing !== undefined) throw new TuttiError('ERR_CLOSED', `${where}: the window is closed.`);
        checkOpen(state.context, where);
      },
    };
    this.all = new EveryTarget(this.#owner);
  }

  get local(): TypedArray {
    this.#owner.checkOpen('local');
    return this.#owner.state.local;
  }

  at(rank: unknown): Target {
    const { context, parts } = this.#owner.state;
    this.#owner.checkOpen('at');
    const index = rankOf(context, 'at', 'rank', rank);
    this.#targets[index] ??= new Target(this.#owner, parts[index]);
    return this.#targets[index];
  }

  flush(options?: unknown): Handle<void> {
    const { state } = this.#owner;
    this.#owner.checkOpen('flush');
    return state.flush(state.context, checkOptions('flush', options, WAIT_OPTIONS));
  }

  close(given?: unknown): Handle<unknown> {
    if (this.#closing !== undefined) return this.#closing;
    const { state } = this.#owner;
    const name = 'window.close';
    const options = enter(state.context, name, given, KNOWN);
    refuseAlgorithm(name, options);
    const recipe = { name, signature: `window ${state.id}`, writes: [state.local] };
    this.#closing = submitComposed(state.context, recipe, options, function* (inner) {
      yield state.flush(inner, {});
      yield* disconnect(state, inner);
    });
    return this.#closing;
  }

  /** Does nothing if the communicator has failed or is closing, so that it adds no second error to the first. */
  async [Symbol.asyncDispose](): Promise<void> {
    const { failure, closing } = this.#owner.state.context;
    if (failure === undefined && closing === undefined) await this.close();
  }
}

/** The ranks tell each other the lengths of their parts, and how to reach them. */
export function* connect(state: WindowState, inner: Scope): Generator<unknown, void, unknown> {
  state.register();
  const own = Float64Array.of(state.local.length, state.address ?? NO_ADDRESS);
  const all = (yield gather(inner, COLLECTIVES.allGather, own, undefined)) as Float64Array;
  const [lengths, addresses] = [0, 1].map((field) => [...all.filter((_, i) => i % 2 === field)]);
  state.open(addresses.includes(NO_ADDRESS) ? undefined : addresses, lengths);
}

/** Frees the parts, once this rank has finished its own accesses. */
export function* disconnect(state: WindowState, inner: Scope): Generator<unknown, void, unknown> {
  yield barrier(inner, undefined);
  state.release(true);
  // On a shared heap, this rank's next allocation may need the room of every part, so it waits until all are freed.
  if (inner.context.heap !== undefined) yield barrier(inner, undefined);
}

export function openWindow(context: FullContext, dtype: unknown, length: unknown, given: unknown): Handle<unknown> {
  const name = 'window';
  const options = enter(context, name, given, KNOWN);
  refuseAlgorithm(name, options);
  const type = checkDType(name, dtype);
  // The memory is taken now, so that a lack of it is thrown at the call.
  const state = new WindowState(context, context.windows, type, checkCount(name, 'length', length));
  try {
    return submitComposed(context, { name, signature: type.name }, options, function* (inner) {
      yield* connect(state, inner);
      return new Window(state);
    });
  } catch (error) {
    state.release(true);
    throw error;
  }
}
