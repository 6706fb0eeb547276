/** Making an array across ranks, and the object that its user holds. Each call checks its arguments before anything changes. */
import type { Batch } from './batch.js';
import { checkIndices } from './indices.js';
import { Layout, LAYOUTS } from './layout.js';
import { ArrayState } from './state.js';
import { checkChoice, checkCount, checkInteger, checkOptions, type Given } from '../../checks.js';
import { newArray, overlap, typeOfArray } from '../../data/arrays.js';
import { anyClaimed } from '../../data/claims.js';
import { checkDType, isInteger, TYPES, type ElementType, type TypedArray } from '../../data/dtypes.js';
import { invalid, TuttiError } from '../../errors.js';
import type { FullContext } from '../../membership/create.js';
import { settledHandle, type Handle } from '../../runtime/handle.js';
import { Access } from '../../windows/access.js';
import type { Action } from '../../windows/kernels.js';
import { show } from '../../wording.js';
import { arrayOf, checkOpen } from '../../api/arguments.js';
import { COLLECTIVE_OPTIONS, finishAccesses, reduceArray } from './collectives.js';
import type * as api from './types.js';
import { submitComposed } from '../../api/compose.js';
import { connect, disconnect } from '../../api/window.js';
import { accumulationOf, copy, elementsFor, maySettleAtOnce, WAIT_OPTIONS, type Run } from '../../api/window-target.js';

const ARRAY_OPTIONS = new Set(['layout', ...COLLECTIVE_OPTIONS]);
const GET_OPTIONS = new Set(['out', ...WAIT_OPTIONS]);

/** The state of a distributed array, which must be open, and nothing for any other object. The class sets it. */
export let arrayStateOf: (where: string, value: object) => ArrayState | undefined;

class DistributedArray implements Record<keyof api.DistributedArray, unknown> {
  readonly length: number;
  readonly #state: ArrayState;
  #closing: Handle<unknown> | undefined;

  constructor(state: ArrayState) {
    this.length = state.layout.length;
    this.#state = state;
  }

  static {
    arrayStateOf = (where, value): ArrayState | undefined => (#state in value ? value.#open(where) : undefined);
  }

  get local(): TypedArray {
    return this.#open('local').window.local;
  }

  ownerOf(index: unknown): number {
    return this.#state.layout.ownerOf(checkIndex('ownerOf', 'index', index, this.length, 'the array'));
  }

  indexOf(localIndex: unknown): number {
    const { layout, context, window } = this.#state;
    const offset = checkIndex('indexOf', 'localIndex', localIndex, window.local.length, "this rank's part");
    return layout.indexOf(context.rank, offset);
  }

  get(indices: unknown, given?: unknown): Handle<unknown> {
    const { type } = this.#open('get');
    const options = checkOptions('get', given, GET_OPTIONS);
    const [list, indexType] = indicesOf('get', indices);
    const count = list.length;
    const out =
      options.out === undefined ? newArray('get', type, count) : this.#matching('get', 'out', options.out, count);
    if (
      options.out !== undefined &&
      overlap(list, out) &&
      (list.byteOffset !== out.byteOffset || indexType.bytes !== type.bytes)
    )
      throw invalid('get: `out` may be `indices` itself, but must not overlap it in any other way.');
    const batch = {
      action: 'get',
      count,
      indices: list,
      indexType,
      operands: undefined,
      isNegated: false,
      out,
    } as const;
    return this.#run('get', batch, options, options.out ?? out);
  }

  put(indices: unknown, values: unknown, options?: unknown): Handle<unknown> {
    this.#open('put');
    return this.#change('put', 'put', false, indices, values, options);
  }

  update(op: unknown, indices: unknown, values: unknown, options?: unknown): Handle<unknown> {
    const { update, isNegated } = accumulationOf('update', this.#open('update').window, op);
    return this.#change('update', update, isNegated, indices, values, options);
  }

  fetch(op: unknown, indices: unknown, values: unknown, options?: unknown): Handle<unknown> {
    const { update, isNegated } = accumulationOf('fetch', this.#open('fetch').window, op);
    return this.#change('fetch', update, isNegated, indices, values, options);
  }

  read(begin: unknown, end: unknown, options?: unknown): Handle<unknown> {
    const { type } = this.#open('read');
    const first = checkInteger('read', 'begin', begin, 0, this.length);
    const count = checkInteger('read', 'end', end, first, this.length) - first;
    return this.#range('read', first, newArray('read', type, count), options);
  }

  write(begin: unknown, data: unknown, options?: unknown): Handle<unknown> {
    const { window } = this.#open('write');
    const first = checkInteger('write', 'begin', begin, 0, this.length);
    const array = elementsFor('write', 'data', data, window);
    if (first + array.length > this.length)
      throw invalid(
        `write: ${array.length} elements at \`begin\` ${first} do not fit, as the array has ${this.length}.`,
      );
    return this.#range('write', first, overlap(array, window.local) ? array.slice() : array, options);
  }

  reduce(op?: unknown, options?: unknown): Handle<unknown> {
    return reduceArray(this.#open('reduce'), op, options);
  }

  close(given?: unknown): Handle<unknown> {
    if (this.#closing !== undefined) return this.#closing;
    const state = this.#state;
    const { context, window } = state;
    const name = 'array.close';
    checkOpen(context, name);
    const recipe = { name, signature: `array ${window.id}`, writes: [window.local] };
    this.#closing = submitComposed(context, recipe, checkOptions(name, given, COLLECTIVE_OPTIONS), function* (inner) {
      yield finishAccesses(state, inner);
      yield* disconnect(window, inner);
    });
    return this.#closing;
  }

  /** Does nothing if the communicator has failed or is closing, so that it adds no second error to the first. */
  async [Symbol.asyncDispose](): Promise<void> {
    const { failure, closing } = this.#state.context;
    if (failure === undefined && closing === undefined) await this.close();
  }

  #open(where: string): ArrayState {
    if (this.#closing !== undefined) throw new TuttiError('ERR_CLOSED', `${where}: the array is closed.`);
    checkOpen(this.#state.context, where);
    return this.#state;
  }

  #matching(where: string, name: string, value: unknown, count: number): TypedArray {
    const array = elementsFor(where, name, value, this.#state.window);
    if (array.length === count) return array;
    throw invalid(
      `${where}: \`${name}\` must have an element for each of the ${count} indices, but has ${array.length}.`,
    );
  }

  #change(
    where: string,
    action: Action,
    isNegated: boolean,
    indices: unknown,
    values: unknown,
    given: unknown,
  ): Handle<unknown> {
    const { type, window } = this.#state;
    const options = checkOptions(where, given, WAIT_OPTIONS);
    const [list, indexType] = indicesOf(where, indices);
    const count = list.length;
    const operands =
      action === 'put' || (typeof values === 'object' && values !== null)
        ? this.#matching(where, 'values', values, count)
        : window.cells!.check(where, 'values', values, isNegated);
    const out = where === 'fetch' ? newArray(where, type, count) : undefined;
    return this.#run(where, { action, count, indices: list, indexType, operands, isNegated, out }, options, out);
  }

  /** Reads or writes a range. In the block layout, that is a plain copy to or from each rank that holds some of it. */
  #range(where: 'read' | 'write', first: number, array: TypedArray, given: unknown): Handle<unknown> {
    const { layout, window } = this.#state;
    const count = array.length;
    const out = where === 'read' ? array : undefined;
    const operands = where === 'write' ? array : undefined;
    const action = where === 'read' ? 'get' : 'put';
    if (layout.isCyclic) {
      const batch = { action, count, indices: first, indexType: TYPES.f64, operands, isNegated: false, out } as const;
      return this.#run(where, batch, checkOptions(where, given, WAIT_OPTIONS), out);
    }
    const runs: Run[] = [];
    for (let at = 0; at < count;) {
      const part = window.parts[layout.ownerOf(first + at)];
      const offset = first + at - layout.indexOf(part.rank, 0);
      const end = at + part.length - offset;
      runs.push({ part, offset, array: array.subarray(at, end) });
      at = end;
    }
    window.checkPresent();
    const describeTarget = (): string => `at ${first}`;
    return copy(window, { where, kind: action, buffer: array, runs, result: out, describeTarget }, given);
  }

  #run(where: string, batch: Batch, options: Given, result: unknown): Handle<unknown> {
    const state = this.#state;
    const { context, window, batches, type } = state;
    const { indices, indexType, operands, out, count } = batch;
    const isOnHeap = state.noteMover === undefined;
    const keys = typeof indices === 'number' ? undefined : checkIndices(where, state, indices, indexType);
    const hasLimits = options.signal !== undefined || options.timeoutMs !== undefined;
    const isShort = isOnHeap && !hasLimits && !anyClaimed() && maySettleAtOnce(window, undefined);
    if (isShort && keys !== undefined && count > 0 && batches.tryShort(batch, keys) && window.gate.isOpen)
      return settledHandle(result, context.blocking);
    const reads = [indices, operands].filter((array) => typeof array === 'object');
    const access = new Access(context, where, options, () => `${type.name} x ${count}`, reads, out);
    access.result = result;
    // A rank that only ever waits for its own part must still serve its peers, and notice that one has gone.
    if (isOnHeap) window.checkForLosses([]);
    else context.session.poll();
    window.checkPresent();
    return state.start(access, batch);
  }
}

function checkIndex(where: string, name: string, value: unknown, length: number, what: string): number {
  if (length > 0) return checkInteger(where, name, value, 0, length - 1);
  throw invalid(`${where}: \`${name}\` is ${show(value)}, but ${what} is empty.`);
}

function indicesOf(where: string, value: unknown): [TypedArray, ElementType] {
  const indices = arrayOf(where, 'indices', value);
  const type = typeOfArray(where, 'indices', indices, undefined);
  if (isInteger(type) || type === TYPES.f64) return [indices, type];
  throw invalid(`${where}: \`indices\` must be an array of integers or a Float64Array, but holds ${type.name}.`);
}

export function openArray(context: FullContext, dtype: unknown, length: unknown, given: unknown): Handle<unknown> {
  const name = 'array';
  checkOpen(context, name);
  const options = checkOptions(name, given, ARRAY_OPTIONS);
  const type = checkDType(name, dtype);
  const kind = checkChoice(name, 'layout', options.layout ?? 'block', LAYOUTS);
  const layout = new Layout(checkCount(name, 'length', length), context.size, kind === 'cyclic' && context.size > 1);
  // The memory is taken now, so that a lack of it is thrown at the call.
  const state = new ArrayState(context, context.windows, type, layout);
  const signature = `${type.name} x ${layout.length}, ${kind}`;
  try {
    return submitComposed(context, { name, signature }, options, function* (inner) {
      yield* connect(state.window, inner);
      state.open();
      return new DistributedArray(state);
    });
  } catch (error) {
    state.window.release(true);
    throw error;
  }
}
