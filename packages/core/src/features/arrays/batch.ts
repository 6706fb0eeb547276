/**
 * Runs a batch, which is one call's list of indices with their operands. The batch passes through the scratch in tiles
 * of up to `TILE_LENGTH` indices. Checked indices are called keys.
 *
 * Atomics are ten times slower on cells that ranks contend for, and a note costs by its length. So a batch's updates
 * are first combined, where that pays:
 *
 * - A batch that is long compared with its array is applied to a private copy of the whole array. Each cell then
 *   travels once.
 * - On a shared heap, a long batch of updates to a larger array is roughly sorted, by `bins.ts`.
 * - Where there is no copy, repeated keys within each tile or bin are merged, for as long as enough keys repeat.
 */
import { checkUnchanged } from '../../data/arrays.js';
import { TYPES, type ElementType, type TypedArray } from '../../data/dtypes.js';
import { invalid } from '../../errors.js';
import { fillWith, identityOf } from '../../data/ops/identity.js';
import { checkOp } from '../../data/ops/reduction.js';
import type { Bits, CellType } from '../../windows/cells.js';
import type { Action } from '../../windows/kernels.js';
import { TILE_LENGTH } from '../../windows/workspace.js';
import { Bins, BINS_BYTES, LINE_BYTES } from './bins.js';
import { keysOf, runOfKeys } from './indices.js';
import type { Storage } from './storage.js';
import type { ArrayInfo, TileMover } from './mover.js';

/** The longest array that is ever copied whole. */
export const MAX_COPIED_BYTES = 8 * 2 ** 20;
/** A shorter batch is never combined. */
const MIN_COMBINED = 256;
/** After a tile with too few repeated keys, this many tiles are not searched for repeats. */
const UNSEARCHED_TILES = 15;
/**
 * Bins differ, so each is judged by a sample of its keys. A bin's cells are already in the cache, so merging pays only
 * if the sample has at most `MAX_DISTINCT` different keys.
 */
const SAMPLED_KEYS = 256;
const MAX_DISTINCT = 224;

export interface Batch {
  readonly action: Action;
  readonly count: number;
  /** The checked indices. A number stands for `count` consecutive indices that start there. */
  readonly indices: TypedArray | number;
  readonly indexType: ElementType;
  /** An operand for each index, or the bits of one for all. A `get` has neither. */
  readonly operands: TypedArray | Bits | undefined;
  /** Whether an array of operands has yet to be negated, as `sub` runs as an `add`. */
  readonly isNegated: boolean;
  /** Receives the value that each cell held before the action. */
  readonly out: TypedArray | undefined;
}

/**
 * A running batch, which yields after each tile that it sends. After it yields `true`, it must not be resumed until all
 * its tiles have finished.
 */
export type Steps = Generator<boolean, void, void>;

export class BatchRunner {
  private unsearched = 0;

  constructor(
    private readonly array: ArrayInfo,
    private readonly mover: TileMover,
    private readonly storage: Storage,
    private readonly cells: CellType | undefined,
  ) {}

  /**
   * On a shared heap, runs a batch at once if it fits one tile and gains nothing by a copy. `keys` is the address at
   * which `checkIndices` left its keys. Returns whether it ran the batch.
   */
  tryShort(batch: Batch, keys: number): boolean {
    const { count } = batch;
    if (count > TILE_LENGTH || this.gainsByCopy(batch)) return false;
    this.moveTile(batch, keys, this.operandsOf(batch, 0, count), 0, count);
    return true;
  }

  *steps(batch: Batch): Steps {
    const { layout, type } = this.array;
    const isCopied = this.gainsByCopy(batch);
    const bytes = isCopied ? layout.length * type.bytes : this.gainsByBins(batch) ? BINS_BYTES : 0;
    const block = bytes === 0 ? undefined : this.storage.borrow(bytes);
    if (block !== undefined) {
      try {
        return isCopied ? yield* this.throughCopy(batch, block) : this.throughBins(batch, block);
      } finally {
        this.storage.giveBack(block);
      }
    }
    for (let from = 0; from < batch.count; from += TILE_LENGTH) {
      const count = Math.min(TILE_LENGTH, batch.count - from);
      this.moveTile(batch, this.keysOf(batch, from, count), this.operandsOf(batch, from, count), from, count);
      yield false;
    }
  }

  /**
   * Makes the keys of one tile, and returns their address. The indices are checked again, because the user's code or
   * another thread may have changed them since the call.
   */
  private keysOf({ indices, indexType, operands, out, count }: Batch, from: number, length: number): number {
    for (const buffer of [indices, operands, out]) if (typeof buffer === 'object') checkUnchanged(buffer, count);
    if (typeof indices === 'number') return runOfKeys(this.array, indices + from, length);
    const keys = keysOf(this.array, indices, indexType, from, length);
    if (keys !== undefined) return keys;
    throw invalid('its `indices` were changed while it was pending, and one is now out of range.');
  }

  /** Puts one tile's operands where the kernels can read them, and returns their address. */
  private operandsOf({ operands, isNegated }: Batch, from: number, count: number): number {
    const { space, type } = this.array;
    const tile = space.operands;
    if (typeof operands !== 'object') {
      if (operands !== undefined)
        (tile.as(type.bytes === 8 ? TYPES.i64 : TYPES.i32) as unknown as Bits[])[0] = operands;
      return tile.at;
    }
    if (!isNegated) return tile.stage(operands, type, from, count);
    tile.copyIn(operands, from, count);
    this.cells!.negate(tile.bytes(count * type.bytes));
    return tile.at;
  }

  /** The distance in bytes from one operand to the next, which is 0 if all indices share one operand. */
  private stepOf({ operands }: Batch): number {
    return typeof operands === 'object' ? this.array.type.bytes : 0;
  }

  /**
   * Float sums and products that return previous values are never combined: rounding would give values that no order of
   * the updates gives.
   */
  private mayCombine({ action, count, indices, out }: Batch): boolean {
    const rounds = this.array.type.kind === 'float' && (action === 'add' || action === 'prod');
    return count >= MIN_COMBINED && typeof indices !== 'number' && !(rounds && out !== undefined);
  }

  private gainsByCopy(batch: Batch): boolean {
    const { action, count, out } = batch;
    const { layout, type } = this.array;
    if (!this.mayCombine(batch) || layout.length * type.bytes > MAX_COPIED_BYTES || layout.size === 1) return false;
    // `put` and `swap` have no identity to fill the copy with. On a shared heap, a `get` reads as quickly without one.
    if (action === 'put' || action === 'swap' || (action === 'get' && this.mover.isOnHeap)) return false;
    return count >= layout.length * (this.mover.isOnHeap && out === undefined ? 0.5 : 2);
  }

  /** Filling the bins pays only if the batch, and the bins, hold about two keys for each cache line of the array. */
  private gainsByBins(batch: Batch): boolean {
    const { layout, type } = this.array;
    const bytes = layout.length * type.bytes;
    if (!this.mover.isOnHeap || batch.action === 'put' || batch.out !== undefined || bytes <= MAX_COPIED_BYTES)
      return false;
    return Math.min(batch.count, BINS_BYTES / (4 + this.stepOf(batch))) >= (2 * bytes) / LINE_BYTES;
  }

  private throughBins(batch: Batch, block: Uint8Array): void {
    const step = this.stepOf(batch);
    let operands = 0;
    const bins = new Bins(this.array, this.mover, block, step, (keys, own, count) => {
      const given = step === 0 ? operands : own;
      const isMerged = count >= SAMPLED_KEYS && this.listDistinct(keys, SAMPLED_KEYS) <= MAX_DISTINCT;
      this.moveKeys(batch, keys, given, 0, count, isMerged ? this.listDistinct(keys, count) : undefined);
    });
    for (let from = 0; from < batch.count; from += TILE_LENGTH) {
      const count = Math.min(TILE_LENGTH, batch.count - from);
      const keys = this.keysOf(batch, from, count);
      operands = this.operandsOf(batch, from, count);
      bins.add(keys, operands, count);
    }
    bins.emptyAll();
  }

  private moveTile(batch: Batch, keys: number, operands: number, from: number, count: number): void {
    this.moveKeys(batch, keys, operands, from, count, this.findRepeats(batch, keys, count));
  }

  /**
   * Hands keys to the mover. If `listDistinct` has counted `distinct` different keys, the repeats are merged first. On
   * a shared heap, the scratch's `keys` and `operands` are left unchanged.
   */
  private moveKeys(batch: Batch, keys: number, operands: number, from: number, count: number, distinct?: number): void {
    const { action, out } = batch;
    const { space, kernels, type } = this.array;
    const step = this.stepOf(batch);
    if (distinct === undefined) return this.mover.move(action, keys, count, operands, step, out, from);
    const { wide: merged, positions, offsets, results } = space;
    if (action !== 'put' && action !== 'swap') this.fillWithIdentity(action, merged.bytes(distinct * type.bytes));
    kernels[action](merged.at, positions.at, count, operands, step, 0, false);
    if (out === undefined) return this.mover.move(action, offsets.at, distinct, merged.at, type.bytes);
    // The merged operands become what the cells held. Going over the tile again then gives each repeat its own value.
    this.mover.move(action, offsets.at, distinct, merged.at, type.bytes, merged.as(type));
    kernels[action](merged.at, positions.at, count, operands, step, results.outputAddress(out, from, count), false);
    results.copyOut(out, type, from, count);
  }

  /**
   * Lists the different keys in the scratch's `offsets`, and where each key is in that list in `positions`. Returns how
   * many different keys there are.
   */
  private listDistinct(keys: number, count: number): number {
    const { space } = this.array;
    return space.kernels.findRepeats(keys, count, space.cacheAt, space.offsets.at, space.positions.at);
  }

  /** As `listDistinct`, but returns undefined where merging the repeats would not pay. */
  private findRepeats(batch: Batch, keys: number, count: number): number | undefined {
    const { layout } = this.array;
    const { isOnHeap } = this.mover;
    if (batch.action === 'get' || !this.mayCombine(batch) || layout.isLong || layout.size === 1) return undefined;
    if ((batch.out !== undefined && !isOnHeap) || this.unsearched-- > 0) return undefined;
    const distinct = this.listDistinct(keys, count);
    const pays = distinct < count * (isOnHeap ? 15 / 16 : 1 / 2);
    this.unsearched = pays ? 0 : UNSEARCHED_TILES;
    return pays ? distinct : undefined;
  }

  /** Fills cells with the operand that changes nothing, which for a sum of floats is -0. */
  private fillWithIdentity(action: Action, cells: Uint8Array): void {
    const { type } = this.array;
    const identity = identityOf(action, checkOp(action, action === 'add' ? 'sum' : action), type, cells);
    fillWith(cells, action === 'add' && type.kind === 'float' ? this.cells!.negate(identity.slice()) : identity);
  }

  /** Applies the batch to a private copy of the array, and then sends each cell of the copy once. */
  private *throughCopy(batch: Batch, copy: Uint8Array): Steps {
    const { action, out } = batch;
    const { space, type, layout } = this.array;
    const { kernels, keys, wide, operands } = space;
    const width = type.bytes;
    const at = copy.byteOffset;
    const cells = new type.Array(copy.buffer, at, layout.length);
    if (action !== 'get') {
      this.fillWithIdentity(action, copy);
      this.applyToCopy(batch, at, undefined);
    }
    for (let first = 0; first < layout.length; first += TILE_LENGTH) {
      const count = Math.min(TILE_LENGTH, layout.length - first);
      if (out === undefined) {
        this.fillWithIdentity(action, operands.bytes(width));
        const list = width === 8 ? kernels.listChanged64 : kernels.listChanged32;
        this.mover.move(action, keys.at, list(at, first, count, operands.at, keys.at, wide.at), wide.at, width);
      } else {
        const step = action === 'get' ? 0 : width;
        this.mover.move(action, runOfKeys(this.array, first, count), count, at + first * width, step, cells, first);
      }
      yield false;
    }
    if (out === undefined) return;
    // Once every tile has finished, the copy has what the cells held. Applying the batch to it again gives each index
    // its own previous value.
    yield true;
    this.applyToCopy(batch, at, out);
  }

  private applyToCopy(batch: Batch, copy: number, out: TypedArray | undefined): void {
    const { space, type, kernels } = this.array;
    for (let from = 0; from < batch.count; from += TILE_LENGTH) {
      const count = Math.min(TILE_LENGTH, batch.count - from);
      const keys = this.keysOf(batch, from, count);
      const operands = this.operandsOf(batch, from, count);
      const previous = out === undefined ? 0 : space.results.outputAddress(out, from, count);
      kernels[batch.action](copy, keys, count, operands, this.stepOf(batch), previous, false);
      if (out !== undefined) space.results.copyOut(out, type, from, count);
    }
  }
}
