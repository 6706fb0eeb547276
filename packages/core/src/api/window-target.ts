/** The calls of `win.at(rank)` and `win.all`. Each checks its arguments before it changes anything. */
import { platform } from '#platform';
import { checkChoice, checkInteger, checkOptions, type Given } from '../checks.js';
import { bytesOf, overlap, typeOfArray } from '../data/arrays.js';
import { anyClaimed } from '../data/claims.js';
import type { TypedArray } from '../data/dtypes.js';
import { invalid, TuttiError } from '../errors.js';
import { driver } from '../runtime/driver.js';
import { settledHandle, type Handle } from '../runtime/handle.js';
import { Atomic, Copy } from '../windows/access-queue.js';
import { Access } from '../windows/access.js';
import { accumulateShared, type Accumulation } from '../windows/accumulate.js';
import type { Bits, CellType, Update } from '../windows/cells.js';
import type { Combining } from '../windows/kernels.js';
import type { Part, WindowState } from '../windows/state.js';
import { show } from '../wording.js';
import { arrayOf } from './arguments.js';
import type { WindowTarget } from './window-types.js';

export const WAIT_OPTIONS = new Set(['signal', 'timeoutMs']);
const ARITHMETIC = ['add', 'sub', 'prod', 'min', 'max', 'swap'] as const;
const WITH_BITWISE = [...ARITHMETIC, 'and', 'or', 'xor'] as const;

/** What the calls need of their window. */
export interface OpenWindow {
  readonly state: WindowState;
  checkOpen(where: string): void;
}

/** What a copy does with its elements: stores them, fetches them, or accumulates them into the part. */
type CopyKind = 'put' | 'get' | Accumulation;

/** Makes a call's result from the bits that its cell held. */
type ResultMaker = (cells: CellType, previous: Bits, expected: Bits) => unknown;
const NOTHING: ResultMaker = () => undefined;
const PREVIOUS: ResultMaker = (cells, previous) => cells.valueOf(previous);
const COMPARED: ResultMaker = (cells, previous, expected) => ({
  ok: previous === expected,
  previous: cells.valueOf(previous),
});

function cellsOf(owner: OpenWindow, where: string): CellType {
  owner.checkOpen(where);
  return cellsIn(where, owner.state);
}

function cellsIn(where: string, state: WindowState): CellType {
  const { cells, type } = state;
  if (cells !== undefined) return cells;
  throw new TuttiError(
    'ERR_UNSUPPORTED',
    `${where}: atomics need 32- or 64-bit elements, but this ${state.noun} holds ${type.name}.`,
  );
}

function updateOf(where: string, cells: CellType, op: unknown): Update {
  if (op === 'add' || op === 'sub') return 'add';
  return checkChoice<string>(where, 'op', op, cells.isFloat ? ARITHMETIC : WITH_BITWISE) as Update;
}

export function accumulationOf(where: string, state: WindowState, op: unknown): Accumulation {
  const cells = cellsIn(where, state);
  return { cells, update: updateOf(where, cells, op) as Combining, isNegated: op === 'sub' };
}

/** Checks that a buffer holds a window's dtype. */
export function elementsFor(where: string, name: string, buffer: unknown, state: WindowState): TypedArray {
  const { type } = state;
  const array = arrayOf(where, name, buffer);
  // A narrow float may be given as a plain array of its bits, as it may with the `dtype` option elsewhere.
  const own = typeOfArray(where, name, array, undefined);
  if (own === type || (type.kind === 'narrow' && own.kind === 'unsigned' && own.bytes === type.bytes)) return array;
  throw invalid(`${where}: \`${name}\` must hold ${type.name}, as the ${state.noun} does, but holds ${own.name}.`);
}

function checkRange(where: string, offset: unknown, count: number, { rank, length }: Part): number {
  if (Number.isInteger(offset) && (offset as number) >= 0 && (offset as number) + count <= length)
    return offset as number;
  checkInteger(where, 'offset', offset, 0, Number.MAX_SAFE_INTEGER);
  const reach =
    count === 1 ? `\`offset\` is ${show(offset)}` : `${count} elements at \`offset\` ${show(offset)} do not fit`;
  throw invalid(`${where}: ${reach}, but the part of rank ${rank} has ${length} elements.`);
}

/** Whether an access to shared memory may return a settled handle, with no `Operation`. */
export function maySettleAtOnce({ context }: WindowState, options: unknown): boolean {
  return (
    options === undefined &&
    context.failure === undefined &&
    context.trace === undefined &&
    context.peers.absent.size === 0 &&
    !driver.mustYield()
  );
}

/** One checked atomic on the cell at `index`. Only `compareExchange` reads `expected`. */
interface AtomicCall {
  readonly where: string;
  readonly kind: Update;
  readonly index: number;
  readonly operand: Bits;
  readonly expected: Bits;
  readonly makeResult: ResultMaker;
}

/** Starts an atomic on each of `parts`, as an operation. */
function startAtomic(state: WindowState, parts: readonly Part[], call: AtomicCall, given: unknown): Handle<unknown> {
  const { where, kind, index, operand, expected, makeResult } = call;
  const cells = state.cells!;
  const what = (): string => `${kind} at ${index} of ${parts.length === 1 ? `rank ${parts[0].rank}` : 'every rank'}`;
  const access = new Access(state.context, where, checkOptions(where, given, WAIT_OPTIONS), what);
  if (parts[0].queue === undefined) state.checkForLosses(parts);
  return state.start(access, parts, ({ integers, queue }, done) => {
    const finish = (previous: Bits): void => {
      access.result = makeResult(cells, previous, expected);
      done();
    };
    if (queue !== undefined) return queue.add(new Atomic(kind, index, operand, expected, finish));
    const previous = state.applyShared(integers!, kind, index, operand, expected);
    if (previous !== undefined) finish(previous);
  });
}

/** The elements that go to or come from one part, starting at an element's `offset` there. */
export interface Run {
  readonly part: Part;
  readonly offset: number;
  readonly array: TypedArray;
}

function copyShared({ context, type, gate }: WindowState, kind: CopyKind, { part, offset, array }: Run): void {
  const bytes = bytesOf(array);
  const remote = part.bytes!.subarray(offset * type.bytes, offset * type.bytes + bytes.length);
  if (!gate.enter()) return;
  try {
    if (typeof kind === 'object') return accumulateShared(context.link, kind, remote, bytes);
    const [target, source] = kind === 'put' ? [remote, bytes] : [bytes, remote];
    const overlaps = target.buffer === source.buffer && Math.abs(target.byteOffset - source.byteOffset) < bytes.length;
    if (overlaps) target.set(source);
    else platform.copy(target, source);
  } finally {
    gate.leave();
  }
}

/** A checked copy between `buffer` and some parts of a window. */
interface CopyCall {
  readonly where: string;
  readonly kind: CopyKind;
  readonly buffer: TypedArray;
  /** The stretches of `buffer`, each for another part. */
  readonly runs: readonly Run[];
  /** What the handle resolves to. */
  readonly result: unknown;
  /** Says which offset and ranks the copy reaches, for an error. */
  readonly describeTarget: () => string;
}

export function copy(state: WindowState, call: CopyCall, given: unknown): Handle<unknown> {
  const { where, kind, buffer, runs, result, describeTarget } = call;
  const { context, type } = state;
  const isShared = runs.every(({ part }) => part.queue === undefined);
  if (isShared && !anyClaimed() && maySettleAtOnce(state, given)) {
    for (const run of runs) copyShared(state, kind, run);
    if (state.gate.isOpen) return settledHandle(result, context.blocking);
  }
  const options: Given = checkOptions(where, given, WAIT_OPTIONS);
  const { length } = buffer;
  const parts = runs.map(({ part }) => part);
  const what = (): string => `${type.name} x ${length} ${describeTarget()}`;
  const reads = kind === 'get' ? [] : [buffer];
  const writes = kind === 'get' ? buffer : undefined;
  const access = new Access(context, where, options, what, reads, writes);
  access.result = result;
  if (isShared) state.checkForLosses(parts);
  const lost = (): void =>
    context.failFrom(access.describe(), invalid('its buffer was transferred or resized while it was pending.'));
  let next = 0;
  return state.start(access, parts, ({ queue }, done) => {
    const run = runs[next++];
    if (queue === undefined) {
      copyShared(state, kind, run);
      done();
    } else {
      queue.add(new Copy(kind, run.offset * type.bytes, run.array, (intact) => (intact ? done() : lost())));
    }
  });
}

/** `win.at(rank)`, which reaches one rank's part. */
export class Target implements Record<keyof WindowTarget, unknown> {
  readonly length: number;
  readonly #owner: OpenWindow;
  readonly #part: Part;

  constructor(owner: OpenWindow, part: Part) {
    this.length = part.length;
    this.#owner = owner;
    this.#part = part;
  }

  put(data: unknown, offset: unknown, options?: unknown): Handle<unknown> {
    this.#owner.checkOpen('put');
    return this.#copy('put', 'put', data, offset, options);
  }

  get(out: unknown, offset: unknown, options?: unknown): Handle<unknown> {
    this.#owner.checkOpen('get');
    return this.#copy('get', 'get', out, offset, options);
  }

  accumulate(op: unknown, data: unknown, offset: unknown, options?: unknown): Handle<unknown> {
    const where = 'accumulate';
    this.#owner.checkOpen(where);
    return this.#copy(where, accumulationOf(where, this.#owner.state, op), data, offset, options);
  }

  atomic(op: unknown, offset: unknown, value: unknown, options?: unknown): Handle<unknown> {
    const cells = cellsOf(this.#owner, 'atomic');
    const kind = updateOf('atomic', cells, op);
    const operand = cells.check('atomic', 'value', value, op === 'sub');
    return this.#update('atomic', kind, offset, operand, cells.zero, NOTHING, options);
  }

  fetch(op: unknown, offset: unknown, value: unknown, options?: unknown): Handle<unknown> {
    const cells = cellsOf(this.#owner, 'fetch');
    const kind = updateOf('fetch', cells, op);
    const operand = cells.check('fetch', 'value', value, op === 'sub');
    return this.#update('fetch', kind, offset, operand, cells.zero, PREVIOUS, options);
  }

  load(offset: unknown, options?: unknown): Handle<unknown> {
    const { zero } = cellsOf(this.#owner, 'load');
    return this.#update('load', 'load', offset, zero, zero, PREVIOUS, options);
  }

  compareExchange(offset: unknown, expected: unknown, next: unknown, options?: unknown): Handle<unknown> {
    const where = 'compareExchange';
    const cells = cellsOf(this.#owner, where);
    const compared = cells.check(where, 'expected', expected, false);
    return this.#update(where, where, offset, cells.check(where, 'next', next, false), compared, COMPARED, options);
  }

  post(op: unknown, offset: unknown, value: unknown): void {
    const { state } = this.#owner;
    const cells = cellsOf(this.#owner, 'post');
    const kind = updateOf('post', cells, op);
    const index = checkRange('post', offset, 1, this.#part);
    const operand = cells.check('post', 'value', value, op === 'sub');
    state.checkRoom();
    state.post(this.#part, kind, index, operand);
  }

  #update(
    where: string,
    kind: Update,
    offset: unknown,
    operand: Bits,
    expected: Bits,
    makeResult: ResultMaker,
    options: unknown,
  ): Handle<unknown> {
    const { state } = this.#owner;
    const part = this.#part;
    const index = checkRange(where, offset, 1, part);
    if (part.integers !== undefined && maySettleAtOnce(state, options)) {
      const previous = state.applyShared(part.integers, kind, index, operand, expected);
      if (previous !== undefined)
        return settledHandle(makeResult(state.cells!, previous, expected), state.context.blocking);
    }
    return startAtomic(state, [part], { where, kind, index, operand, expected, makeResult }, options);
  }

  #copy(where: string, kind: CopyKind, buffer: unknown, offset: unknown, given: unknown): Handle<unknown> {
    const { state } = this.#owner;
    const part = this.#part;
    const elements = elementsFor(where, kind === 'get' ? 'out' : 'data', buffer, state);
    const start = checkRange(where, offset, elements.length, part);
    const array = typeof kind === 'object' && overlap(elements, state.local) ? elements.slice() : elements;
    const result = kind === 'get' ? buffer : undefined;
    const runs = [{ part, offset: start, array }];
    const describeTarget = (): string => `at ${start} of rank ${part.rank}`;
    return copy(state, { where, kind, buffer: array, runs, result, describeTarget }, given);
  }
}

/** `win.all`, which makes the same access to every rank's part. */
export class EveryTarget {
  readonly #owner: OpenWindow;

  constructor(owner: OpenWindow) {
    this.#owner = owner;
  }

  put(data: unknown, offset: unknown, options?: unknown): Handle<unknown> {
    const { state } = this.#owner;
    const where = 'all.put';
    this.#owner.checkOpen(where);
    const elements = elementsFor(where, 'data', data, state);
    // The put to this rank's own part would otherwise change what the later ranks get.
    const array = overlap(elements, state.local) ? elements.slice() : elements;
    const runs = state.parts.map((part) => ({ part, offset: checkRange(where, offset, array.length, part), array }));
    const describeTarget = (): string => `at ${offset as number} of every rank`;
    return copy(state, { where, kind: 'put', buffer: array, runs, result: undefined, describeTarget }, options);
  }

  atomic(op: unknown, offset: unknown, value: unknown, options?: unknown): Handle<unknown> {
    const { state } = this.#owner;
    const [kind, index, operand] = this.#check('all.atomic', op, offset, value);
    const call = { where: 'all.atomic', kind, index, operand, expected: operand, makeResult: NOTHING };
    return startAtomic(state, state.parts, call, options);
  }

  post(op: unknown, offset: unknown, value: unknown): void {
    const { state } = this.#owner;
    const [kind, index, operand] = this.#check('all.post', op, offset, value);
    state.checkRoom();
    for (const part of state.parts) state.post(part, kind, index, operand);
  }

  #check(where: string, op: unknown, offset: unknown, value: unknown): [Update, number, Bits] {
    const cells = cellsOf(this.#owner, where);
    for (const part of this.#owner.state.parts) checkRange(where, offset, 1, part);
    return [updateOf(where, cells, op), offset as number, cells.check(where, 'value', value, op === 'sub')];
  }
}
