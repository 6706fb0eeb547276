/**
 * Moves tiles between ranks that share no heap. A tile is sorted by owner, and travels as one note to each owner. Only
 * the owner's thread touches its part, so no atomics are needed. A note's body is the offsets as u32s, and then the
 * operands: none, one for all, or one for each offset.
 */
import { platform } from '#platform';
import { NO_BYTES } from '../../data/arrays.js';
import type { TypedArray } from '../../data/dtypes.js';
import { invalid } from '../../errors.js';
import { ACTIONS, type Action } from '../../windows/kernels.js';
import { RequestKind } from '../../windows/server.js';
import type { WindowState } from '../../windows/state.js';
import { TILE_LENGTH } from '../../windows/workspace.js';
import type { ArrayInfo, TileMover } from './mover.js';

/** A note's third number has its action in the low bits, then this flag, then its count. */
const FETCHES = 16;
const COUNT_SHIFT = 5;

/** Called as each tile is sent. It returns a function to call when every owner has replied. */
export type OnTileSent = (count: number) => () => void;

export class NoteMover implements TileMover {
  readonly isOnHeap = false;
  /**
   * The bodies of the notes that are being sent. A link may call back from `post`, and that may reuse the scratch, so
   * they are kept here.
   */
  private outbox = NO_BYTES;
  /**
   * Spare arrays for the results of whole tiles. They are kept while batches run, since a new one costs a page fault
   * for each 4 KiB.
   */
  private spares: Uint8Array[] = [];
  private readonly localAt: number;

  constructor(
    private readonly array: ArrayInfo,
    private readonly window: WindowState,
    private readonly onTileSent: OnTileSent,
  ) {
    this.localAt = window.local.byteOffset;
  }

  move(action: Action, keys: number, count: number, operands: number, step: number, out?: TypedArray, from = 0): void {
    const { space, type, kernels } = this.array;
    const { context, parts } = this.window;
    const width = type.bytes;
    const ends = this.sort(keys, count);
    if (step > 0) kernels.put(space.results.at, space.positions.at, count, operands, step, 0, false);
    const sorted = step > 0 ? space.results.at : operands;
    const sharedOperandBytes = action === 'get' || step > 0 ? 0 : width;
    const needed = count * (4 + step) + sharedOperandBytes * Math.min(count, ends.length);
    if (this.outbox.length < needed) this.outbox = new Uint8Array(needed);
    // This holds the results in sorted order, and after them each element's position in that order.
    const results = out && this.takeResults(count);
    if (results) platform.copy(results.subarray(count * width, count * (width + 4)), space.positions.bytes(4 * count));

    const requests: { owner: number; start: number; length: number; body: Uint8Array }[] = [];
    for (let owner = 0, start = 0, packed = 0; owner < ends.length; start = ends[owner++]) {
      const length = ends[owner] - start;
      if (length === 0) continue;
      const offsets = space.keys.at + 4 * start;
      const own = sorted + start * step;
      if (owner === context.rank) {
        kernels[action](this.localAt, offsets, length, own, step, results ? space.wide.at : 0, false);
        if (results)
          platform.copy(results.subarray(start * width, ends[owner] * width), space.wide.bytes(length * width));
        continue;
      }
      const body = this.outbox.subarray(packed, packed + length * (4 + step) + sharedOperandBytes);
      packed += body.length;
      platform.copy(body.subarray(0, 4 * length), space.keys.bytes(4 * length, 4 * start));
      platform.copy(body.subarray(4 * length), new Uint8Array(space.buffer, own, body.length - 4 * length));
      requests.push({ owner, start, length, body });
    }

    const onTileDone = this.onTileSent(count);
    let left = requests.length + 1;
    const countDown = (): void => {
      if (--left > 0) return;
      if (results) this.unsort(results, count, out, from);
      onTileDone();
    };
    const code = ACTIONS.indexOf(action) | (results ? FETCHES : 0);
    for (const { owner, start, length, body } of requests) {
      const { channel } = parts[owner].queue!;
      channel.request(RequestKind.Cells, (length << COUNT_SHIFT) | code, body, (reply) => {
        const bytes = results ? length * width : 0;
        if (reply.length !== bytes) throw invalid(`it has ${reply.length} bytes where ${bytes} were asked for.`);
        if (results) platform.copy(results.subarray(start * width, start * width + bytes), reply);
        countDown();
      });
    }
    countDown();
  }

  /**
   * Sorts keys by owner. It leaves their offsets in the scratch's `keys`, and each key's sorted position in
   * `positions`. Returns where each owner's offsets end.
   */
  private sort(keys: number, count: number): number[] {
    const { space, layout } = this.array;
    const { kernels, ranks, ranksAt, offsets, positions } = space;
    const { divisor, multiplier, shift, isCyclic, size } = layout;
    ranks.fill(0, 0, size);
    kernels.countOwners(keys, count, divisor, multiplier, shift, isCyclic, ranksAt, offsets.at, positions.at);
    const ends: number[] = [];
    for (let owner = 0, start = 0; owner < size; start = ends[owner++]) {
      ends.push(start + ranks[owner]);
      ranks[owner] = start;
    }
    kernels.sortByOwner(offsets.at, count, ranksAt, positions.at, space.keys.at);
    return ends;
  }

  private takeResults(count: number): Uint8Array {
    return (
      (count === TILE_LENGTH ? this.spares.pop() : undefined) ?? new Uint8Array(count * (this.array.type.bytes + 4))
    );
  }

  /** Copies a tile's results to `out`, in the order of the user's indices. */
  private unsort(results: Uint8Array, count: number, out: TypedArray, from: number): void {
    const { space, type, kernels } = this.array;
    const sorted = space.wide.copyIn(results, 0, count * type.bytes);
    const positions = space.positions.copyIn(results, count * type.bytes, 4 * count);
    if (count === TILE_LENGTH) this.spares.push(results);
    // Typed arrays ignore writes to memory that is gone. The batch reports that when it ends.
    if (out.length < from + count) return;
    kernels.get(sorted, positions, count, 0, 0, space.results.outputAddress(out, from, count), false);
    space.results.copyOut(out, type, from, count);
  }

  /** Called when no batch is running. */
  releaseSpares(): void {
    if (this.spares.length > 0) this.spares = [];
  }
}

/**
 * Serves a note on the rank that owns its cells. It checks everything in the request. The reply is valid until the
 * scratch is next used.
 */
export function serve(
  { space, type, kernels }: ArrayInfo,
  local: TypedArray,
  code: number,
  body: Uint8Array,
): Uint8Array {
  const action = ACTIONS.at(code & (FETCHES - 1));
  const fetches = (code & FETCHES) !== 0;
  const count = code >>> COUNT_SHIFT;
  const operandBytes = body.length - 4 * count;
  const step = operandBytes === count * type.bytes ? type.bytes : 0;
  const fits = action === 'get' ? fetches && operandBytes === 0 : step > 0 || operandBytes === type.bytes;
  if (action === undefined || kernels[action] === undefined || count > TILE_LENGTH || !fits)
    throw invalid(`it is a batch of ${body.length} bytes that no rank sends to an array of ${type.name}.`);
  const keys = space.keys.copyIn(body, 0, 4 * count);
  if (!space.kernels.checkWords(keys, count, local.length, keys))
    throw invalid(`it reaches past the ${local.length} elements of this rank's part of an array.`);
  const operands = space.operands.copyIn(body, 4 * count, operandBytes);
  kernels[action](local.byteOffset, keys, count, operands, step, fetches ? space.results.at : 0, false);
  return fetches ? space.results.bytes(count * type.bytes) : NO_BYTES;
}
