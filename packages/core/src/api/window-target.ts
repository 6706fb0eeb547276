/** The calls on one part of a window, and on all of them. Each checks its arguments before anything changes. */
import { platform } from '#platform';
import { checkChoice, checkInteger, checkOptions, type Given } from '../checks.js';
import { bytesOf, typeOfArray } from '../data/arrays.js';
import { anyClaimed } from '../data/claims.js';
import { invalid, TuttiError } from '../errors.js';
import { driver } from '../runtime/driver.js';
import { settledHandle, type Handle } from '../runtime/handle.js';
import { Atomic, Copy } from '../windows/access-queue.js';
import { Access } from '../windows/access.js';
import type { Bits, CellType, Update } from '../windows/cells.js';
import type { Part, WindowState } from '../windows/state.js';
import { show } from '../wording.js';
import { arrayOf } from './arguments.js';
import type { WindowTarget } from './window-types.js';

export const LIMITS = new Set(['signal', 'timeoutMs']);
const ARITHMETIC = ['add', 'sub', 'prod', 'min', 'max', 'swap'] as const;
const WITH_BITWISE = [...ARITHMETIC, 'and', 'or', 'xor'] as const;

/** What the calls need of their window. */
export interface Owner {
  readonly state: WindowState;
  checkOpen(where: string): void;
}

/** Makes a call's result from the bits that its cell held. */
type Answer = (cells: CellType, previous: Bits, expected: Bits) => unknown;
const NOTHING: Answer = () => undefined;
const PREVIOUS: Answer = (cells, previous) => cells.valueOf(previous);
const COMPARED: Answer = (cells, previous, expected) => ({
  ok: previous === expected,
  previous: cells.valueOf(previous),
});

function cellsOf(owner: Owner, where: string): CellType {
  owner.checkOpen(where);
  const { cells, type } = owner.state;
  if (cells !== undefined) return cells;
  throw new TuttiError(
    'ERR_UNSUPPORTED',
    `${where}: atomics need a window of 32- or 64-bit elements, but this one holds ${type.name}.`,
  );
}

function updateOf(where: string, cells: CellType, op: unknown): Update {
  if (op === 'add' || op === 'sub') return 'add';
  return checkChoice<string>(where, 'op', op, cells.isFloat ? ARITHMETIC : WITH_BITWISE) as Update;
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
function isPlain({ context }: WindowState, options: unknown): boolean {
  return (
    options === undefined &&
    context.failure === undefined &&
    context.trace === undefined &&
    context.peers.absent.size === 0 &&
    !driver.mustYield()
  );
}

function update(
  state: WindowState,
  where: string,
  parts: readonly Part[],
  [kind, index, operand, expected]: readonly [Update, number, Bits, Bits],
  answer: Answer,
  given: unknown,
): Handle<unknown> {
  const cells = state.cells!;
  const what = (): string => `${kind} at ${index} of ${parts.length === 1 ? `rank ${parts[0].rank}` : 'every rank'}`;
  const access = new Access(state.context, where, checkOptions(where, given, LIMITS), what);
  if (parts[0].queue === undefined) state.checkForLosses(parts);
  return state.start(access, parts, ({ integers, queue }, done) => {
    const finish = (previous: Bits): void => {
      access.result = answer(cells, previous, expected);
      done();
    };
    if (queue === undefined) finish(cells.apply(integers!, kind, index, operand, expected));
    else queue.add(new Atomic(kind, index, operand, expected, finish));
  });
}

export class Target implements Record<keyof WindowTarget, unknown> {
  readonly length: number;
  readonly #owner: Owner;
  readonly #part: Part;

  constructor(owner: Owner, part: Part) {
    this.length = part.length;
    this.#owner = owner;
    this.#part = part;
  }

  put(data: unknown, offset: unknown, options?: unknown): Handle<unknown> {
    return this.#copy('put', 'data', data, offset, options);
  }

  get(out: unknown, offset: unknown, options?: unknown): Handle<unknown> {
    return this.#copy('get', 'out', out, offset, options);
  }

  atomic(op: unknown, offset: unknown, value: unknown, options?: unknown): Handle<unknown> {
    const cells = cellsOf(this.#owner, 'atomic');
    const kind = updateOf('atomic', cells, op);
    return this.#update(
      'atomic',
      kind,
      offset,
      cells.check('atomic', 'value', value, op === 'sub'),
      cells.zero,
      NOTHING,
      options,
    );
  }

  fetch(op: unknown, offset: unknown, value: unknown, options?: unknown): Handle<unknown> {
    const cells = cellsOf(this.#owner, 'fetch');
    const kind = updateOf('fetch', cells, op);
    return this.#update(
      'fetch',
      kind,
      offset,
      cells.check('fetch', 'value', value, op === 'sub'),
      cells.zero,
      PREVIOUS,
      options,
    );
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
    const [index, operand] = [
      checkRange('post', offset, 1, this.#part),
      cells.check('post', 'value', value, op === 'sub'),
    ];
    state.checkRoom();
    state.post(this.#part, kind, index, operand);
  }

  #update(
    where: string,
    kind: Update,
    offset: unknown,
    operand: Bits,
    expected: Bits,
    answer: Answer,
    options: unknown,
  ): Handle<unknown> {
    const [{ state }, part] = [this.#owner, this.#part];
    const index = checkRange(where, offset, 1, part);
    if (part.integers === undefined || !isPlain(state, options))
      return update(state, where, [part], [kind, index, operand, expected], answer, options);
    const cells = state.cells!;
    return settledHandle(
      answer(cells, cells.apply(part.integers, kind, index, operand, expected), expected),
      state.context.blocking,
    );
  }

  #copy(where: 'put' | 'get', name: string, buffer: unknown, offset: unknown, given: unknown): Handle<unknown> {
    this.#owner.checkOpen(where);
    const [{ state }, part] = [this.#owner, this.#part];
    const { context, type } = state;
    const array = arrayOf(where, name, buffer);
    // Bare bits will do for a narrow float, as they do with the `dtype` option elsewhere.
    const own = typeOfArray(where, name, array, undefined);
    if (own !== type && !(type.kind === 'narrow' && own.kind === 'unsigned' && own.bytes === type.bytes)) {
      throw invalid(`${where}: \`${name}\` must hold ${type.name}, as the window does, but holds ${own.name}.`);
    }
    const start = checkRange(where, offset, array.length, part) * type.bytes;
    const [{ length }, result] = [array, where === 'get' ? buffer : undefined];
    const copy = (): void => {
      const bytes = bytesOf(array);
      const place = part.bytes!.subarray(start, start + bytes.length);
      const [target, source] = where === 'put' ? [place, bytes] : [bytes, place];
      const overlaps =
        target.buffer === source.buffer && Math.abs(target.byteOffset - source.byteOffset) < bytes.length;
      if (overlaps) target.set(source);
      else platform.copy(target, source);
    };
    if (part.queue === undefined && !anyClaimed() && isPlain(state, given))
      return (copy(), settledHandle(result, context.blocking));

    const options: Given = checkOptions(where, given, LIMITS);
    const access = new Access(
      context,
      where,
      options,
      () => `${type.name} x ${length} at ${offset as number} of rank ${part.rank}`,
      array,
    );
    access.result = result;
    if (part.queue === undefined) state.checkForLosses([part]);
    return state.start(access, [part], ({ queue }, done) => {
      if (queue === undefined) return (copy(), done());
      const lost = (): void =>
        context.failFrom(access.describe(), invalid('its buffer was transferred or resized while it was pending.'));
      queue.add(new Copy(where, start, array, (intact) => (intact ? done() : lost())));
    });
  }
}

/** `win.all`. */
export class EveryTarget {
  readonly #owner: Owner;

  constructor(owner: Owner) {
    this.#owner = owner;
  }

  atomic(op: unknown, offset: unknown, value: unknown, options?: unknown): Handle<unknown> {
    const { state } = this.#owner;
    const [kind, index, operand] = this.#check('all.atomic', op, offset, value);
    return update(state, 'all.atomic', state.parts, [kind, index, operand, operand], NOTHING, options);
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
