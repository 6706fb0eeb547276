/**
 * A tile is sorted by owner, and travels as one note to each. Only an owner's thread touches its part, so it needs no
 * atomics. A note's body is the offsets as u32s, and then the operands: none, one, or one for each offset.
 */
import { platform } from '#platform';
import { NO_BYTES } from '../../data/arrays.js';
import type { TypedArray } from '../../data/dtypes.js';
import { invalid } from '../../errors.js';
import { ACTIONS, type Action } from '../../windows/kernels.js';
import type { MessageCarrier } from '../../windows/messages.js';
import { Ask } from '../../windows/server.js';
import type { WindowState } from '../../windows/state.js';
import { TILE } from '../../windows/workspace.js';
import type { Table, Way } from './way.js';

/** A note's third number has its action in the low bits, then this flag, then its count. */
const FETCHES = 16;
const COUNT_SHIFT = 5;

/** Told of each tile that has left, and calls back when it has been done. */
export type Launch = (count: number) => () => void;

export class MessageWay implements Way {
  readonly isDirect = false;
  /** The bodies of the tile that is being sent. A link may call back from `post`, so they cannot be in the scratch. */
  private outbox = NO_BYTES;
  /** Holders of whole tiles' results, kept until `rest`, since a new one costs a page fault for each 4 KiB. */
  private spares: Uint8Array[] = [];
  private readonly localAt: number;

  constructor(
    private readonly table: Table,
    private readonly window: WindowState,
    private readonly launch: Launch,
  ) {
    this.localAt = window.local.byteOffset;
  }

  move(action: Action, keys: number, count: number, operands: number, step: number, out?: TypedArray, from = 0): void {
    const { space, type, kernels } = this.table;
    const { context, parts } = this.window;
    const width = type.bytes;
    const ends = this.sort(keys, count);
    if (step > 0) kernels.put(space.results.at, space.places.at, count, operands, step, 0, false);
    const sorted = step > 0 ? space.results.at : operands;
    const oneBytes = action === 'get' || step > 0 ? 0 : width;
    const needed = count * (4 + step) + oneBytes * Math.min(count, ends.length);
    if (this.outbox.length < needed) this.outbox = new Uint8Array(needed);
    // The results in sorted order, and then each element's place among them.
    const held = out && this.hold(count);
    if (held) platform.copy(held.subarray(count * width, count * (width + 4)), space.places.bytes(4 * count));

    const requests: { owner: number; start: number; length: number; body: Uint8Array }[] = [];
    for (let owner = 0, start = 0, packed = 0; owner < ends.length; start = ends[owner++]) {
      const length = ends[owner] - start;
      if (length === 0) continue;
      const [offsets, own] = [space.keys.at + 4 * start, sorted + start * step];
      if (owner === context.rank) {
        kernels[action](this.localAt, offsets, length, own, step, held ? space.long.at : 0, false);
        if (held) platform.copy(held.subarray(start * width, ends[owner] * width), space.long.bytes(length * width));
        continue;
      }
      const body = this.outbox.subarray(packed, (packed += length * (4 + step) + oneBytes));
      platform.copy(body.subarray(0, 4 * length), space.keys.bytes(4 * length, 4 * start));
      platform.copy(body.subarray(4 * length), new Uint8Array(space.buffer, own, body.length - 4 * length));
      requests.push({ owner, start, length, body });
    }

    const landed = this.launch(count);
    let left = requests.length + 1;
    const one = (): void => {
      if (--left > 0) return;
      if (held) this.unsort(held, count, out, from);
      landed();
    };
    const code = ACTIONS.indexOf(action) | (held ? FETCHES : 0);
    for (const { owner, start, length, body } of requests) {
      const carrier = parts[owner].queue!.carrier as MessageCarrier;
      carrier.ask(Ask.Cells, (length << COUNT_SHIFT) | code, body, (reply) => {
        const bytes = held ? length * width : 0;
        if (reply.length !== bytes) throw invalid(`it has ${reply.length} bytes where ${bytes} were asked for.`);
        if (held) platform.copy(held.subarray(start * width, start * width + bytes), reply);
        one();
      });
    }
    one();
  }

  /** Leaves the sorted offsets in `keys` and each one's place in `places`. Returns where each owner's offsets end. */
  private sort(keys: number, count: number): number[] {
    const { space, layout } = this.table;
    const { kernels, ranks, ranksAt, offsets, places } = space;
    const { divisor, multiplier, shift, isCyclic, size } = layout;
    ranks.fill(0, 0, size);
    kernels.countOwners(keys, count, divisor, multiplier, shift, isCyclic, ranksAt, offsets.at, places.at);
    const ends: number[] = [];
    for (let owner = 0, start = 0; owner < size; start = ends[owner++]) {
      ends.push(start + ranks[owner]);
      ranks[owner] = start;
    }
    kernels.sortByOwner(offsets.at, count, ranksAt, places.at, space.keys.at);
    return ends;
  }

  private hold(count: number): Uint8Array {
    return (count === TILE ? this.spares.pop() : undefined) ?? new Uint8Array(count * (this.table.type.bytes + 4));
  }

  private unsort(held: Uint8Array, count: number, out: TypedArray, from: number): void {
    const { space, type, kernels } = this.table;
    const sorted = space.long.copyIn(held, 0, count * type.bytes);
    const places = space.places.copyIn(held, count * type.bytes, 4 * count);
    if (count === TILE) this.spares.push(held);
    // Typed arrays ignore writes to memory that is gone. The batch reports that when it ends.
    if (out.length < from + count) return;
    kernels.get(sorted, places, count, 0, 0, space.results.placeFor(out, from, count), false);
    space.results.deliver(out, type, from, count);
  }

  /** No batch is running. */
  rest(): void {
    if (this.spares.length > 0) this.spares = [];
  }
}

/** The owner's side. It trusts nothing in a request, and its reply is valid until the scratch is next used. */
export function serve({ space, type, kernels }: Table, local: TypedArray, code: number, body: Uint8Array): Uint8Array {
  const [action, fetches, count] = [ACTIONS.at(code & (FETCHES - 1)), (code & FETCHES) !== 0, code >>> COUNT_SHIFT];
  const operandBytes = body.length - 4 * count;
  const step = operandBytes === count * type.bytes ? type.bytes : 0;
  const fits = action === 'get' ? fetches && operandBytes === 0 : step > 0 || operandBytes === type.bytes;
  if (action === undefined || kernels[action] === undefined || count > TILE || !fits)
    throw invalid(`it is a batch of ${body.length} bytes that no rank sends to an array of ${type.name}.`);
  const keys = space.keys.copyIn(body, 0, 4 * count);
  if (!space.kernels.checkWords(keys, count, local.length, keys))
    throw invalid(`it reaches past the ${local.length} elements of this rank's part of an array.`);
  const operands = space.operands.copyIn(body, 4 * count, operandBytes);
  kernels[action](local.byteOffset, keys, count, operands, step, fetches ? space.results.at : 0, false);
  return fetches ? space.results.bytes(count * type.bytes) : NO_BYTES;
}
