/**
 * Takes a batch through the scratch, a tile at a time. Atomics are ten times slower on cells that ranks contend for,
 * and a note costs by its length, so a batch is combined first where that pays:
 *
 * - One that is long beside its array works on a private copy of the whole array, and each cell then travels once.
 * - On a shared heap, long updates of a larger array are sorted roughly, in `bins.ts`.
 * - Unless it is copied, the repeats within each tile or bin are merged, for as long as there are enough of them.
 */
import { checkUnchanged } from '../../data/arrays.js';
import { TYPES, type ElementType, type TypedArray } from '../../data/dtypes.js';
import { invalid } from '../../errors.js';
import { fillWith, identityOf } from '../../data/ops/identity.js';
import { checkOp } from '../../data/ops/reduction.js';
import type { Bits, CellType } from '../../windows/cells.js';
import type { Action } from '../../windows/kernels.js';
import { TILE } from '../../windows/workspace.js';
import { Bins, BINS_BYTES, LINE_BYTES } from './bins.js';
import { keysOf, runOfKeys } from './indices.js';
import type { Storage } from './storage.js';
import type { Table, Way } from './way.js';

/** The longest array that is ever copied whole. */
export const MOST_COPIED_BYTES = 8 * 2 ** 20;
/** A shorter batch is never combined. */
const LEAST_COMBINED = 256;
/** After a tile with too few repeats, this many are not searched for them. */
const UNSEARCHED_TILES = 15;
/** Bins differ, so each is judged by a sample. Its lines are in the cache, so merging pays only if most keys repeat. */
const [SAMPLED_KEYS, MOST_DISTINCT] = [256, 64];

export interface Batch {
  readonly action: Action;
  readonly count: number;
  /** Checked indices, or the first of a run of them. */
  readonly indices: TypedArray | number;
  readonly indexType: ElementType;
  /** An operand for each index, or the bits of one for all. A `get` has neither. */
  readonly operands: TypedArray | Bits | undefined;
  /** An array of operands is yet to be negated. */
  readonly isNegated: boolean;
  /** Gets what the cells held. */
  readonly out: TypedArray | undefined;
}

/** Yields after each tile that it has moved. With `true`, it must not go on before all tiles have landed. */
export type Steps = Generator<boolean, void, void>;

export class Batches {
  private unsearched = 0;

  constructor(
    private readonly table: Table,
    private readonly way: Way,
    private readonly storage: Storage,
    private readonly cells: CellType | undefined,
  ) {}

  /** On a shared heap, does a batch that is best done as one tile, whose keys the check has left. Returns whether it was one. */
  tryShort(batch: Batch, keys: number): boolean {
    const { count } = batch;
    if (count > TILE || this.gainsByCopy(batch)) return false;
    this.moveTile(batch, keys, this.operandsOf(batch, 0, count), 0, count);
    return true;
  }

  *steps(batch: Batch): Steps {
    const { layout, type } = this.table;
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
    for (let from = 0; from < batch.count; from += TILE) {
      const count = Math.min(TILE, batch.count - from);
      this.moveTile(batch, this.keysOf(batch, from, count), this.operandsOf(batch, from, count), from, count);
      yield false;
    }
  }

  /** The indices are checked again, as the user's code, or another thread, may have run since the call. */
  private keysOf({ indices, indexType, operands, out, count }: Batch, from: number, length: number): number {
    for (const array of [indices, operands, out]) if (typeof array === 'object') checkUnchanged(array, count);
    if (typeof indices === 'number') return runOfKeys(this.table, indices + from, length);
    const keys = keysOf(this.table, indices, indexType, from, length);
    if (keys !== undefined) return keys;
    throw invalid('its `indices` were changed while it was pending, and one is now out of range.');
  }

  private operandsOf({ operands, isNegated }: Batch, from: number, count: number): number {
    const { space, type } = this.table;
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

  private stepOf({ operands }: Batch): number {
    return typeof operands === 'object' ? this.table.type.bytes : 0;
  }

  /** The previous values of combined float sums would not be those of any order of the updates. */
  private mayCombine({ action, count, indices, out }: Batch): boolean {
    const rounds = this.table.type.kind === 'float' && (action === 'add' || action === 'prod');
    return count >= LEAST_COMBINED && typeof indices !== 'number' && !(rounds && out !== undefined);
  }

  private gainsByCopy(batch: Batch): boolean {
    const { action, count, out } = batch;
    const { layout, type } = this.table;
    if (!this.mayCombine(batch) || layout.length * type.bytes > MOST_COPIED_BYTES || layout.size === 1) return false;
    // These two have no identity with which to start the copy.
    if (action === 'put' || action === 'swap' || (action === 'get' && this.way.isDirect)) return false;
    return count >= layout.length * (this.way.isDirect && out === undefined ? 0.5 : 2);
  }

  /** It takes about two keys to each line of the array, in the batch and in the bins, to pay for filling them. */
  private gainsByBins(batch: Batch): boolean {
    const { layout, type } = this.table;
    const bytes = layout.length * type.bytes;
    if (!this.way.isDirect || batch.action === 'put' || batch.out !== undefined || bytes <= MOST_COPIED_BYTES)
      return false;
    return Math.min(batch.count, BINS_BYTES / (4 + this.stepOf(batch))) >= (2 * bytes) / LINE_BYTES;
  }

  private throughBins(batch: Batch, block: Uint8Array): void {
    const step = this.stepOf(batch);
    let operands = 0;
    const bins = new Bins(this.table, this.way, block, step, (keys, own, count) => {
      const given = step === 0 ? operands : own;
      const isMerged = count >= SAMPLED_KEYS && this.listDistinct(keys, SAMPLED_KEYS) <= MOST_DISTINCT;
      this.moveKeys(batch, keys, given, 0, count, isMerged ? this.listDistinct(keys, count) : undefined);
    });
    for (let from = 0; from < batch.count; from += TILE) {
      const count = Math.min(TILE, batch.count - from);
      bins.add(this.keysOf(batch, from, count), (operands = this.operandsOf(batch, from, count)), count);
    }
    bins.emptyAll();
  }

  private moveTile(batch: Batch, keys: number, operands: number, from: number, count: number): void {
    this.moveKeys(batch, keys, operands, from, count, this.findRepeats(batch, keys, count));
  }

  /** It merges repeats if given `distinct`. On a shared heap, it leaves the scratch's `keys` and `operands` as they are. */
  private moveKeys(batch: Batch, keys: number, operands: number, from: number, count: number, distinct?: number): void {
    const { action, out } = batch;
    const { space, kernels, type } = this.table;
    const step = this.stepOf(batch);
    if (distinct === undefined) return this.way.move(action, keys, count, operands, step, out, from);
    const { long: merged, places, offsets, results } = space;
    if (action !== 'put' && action !== 'swap') this.blank(action, merged.bytes(distinct * type.bytes));
    kernels[action](merged.at, places.at, count, operands, step, 0, false);
    if (out === undefined) return this.way.move(action, offsets.at, distinct, merged.at, type.bytes);
    // The merged operands become what the cells held. Going over the tile again then gives each repeat its own value.
    this.way.move(action, offsets.at, distinct, merged.at, type.bytes, merged.as(type));
    kernels[action](merged.at, places.at, count, operands, step, results.placeFor(out, from, count), false);
    results.deliver(out, type, from, count);
  }

  /** Returns how many keys are left in `offsets` without their repeats. */
  private listDistinct(keys: number, count: number): number {
    const { space } = this.table;
    return space.kernels.findRepeats(keys, count, space.cacheAt, space.offsets.at, space.places.at);
  }

  /** The same, if merging the repeats is worth it. */
  private findRepeats(batch: Batch, keys: number, count: number): number | undefined {
    const { layout } = this.table;
    const { isDirect } = this.way;
    if (batch.action === 'get' || !this.mayCombine(batch) || layout.isLong || layout.size === 1) return undefined;
    if ((batch.out !== undefined && !isDirect) || this.unsearched-- > 0) return undefined;
    const distinct = this.listDistinct(keys, count);
    const pays = distinct < count * (isDirect ? 15 / 16 : 1 / 2);
    this.unsearched = pays ? 0 : UNSEARCHED_TILES;
    return pays ? distinct : undefined;
  }

  /** Fills cells with the operand that changes nothing, which for a sum of floats is -0. */
  private blank(action: Action, cells: Uint8Array): void {
    const { type } = this.table;
    const identity = identityOf(action, checkOp(action, action === 'add' ? 'sum' : action), type, cells);
    fillWith(cells, action === 'add' && type.kind === 'float' ? this.cells!.negate(identity.slice()) : identity);
  }

  private *throughCopy(batch: Batch, copy: Uint8Array): Steps {
    const { action, out } = batch;
    const { space, type, layout } = this.table;
    const { kernels, keys, long, operands } = space;
    const [width, at] = [type.bytes, copy.byteOffset];
    const cells = new type.Array(copy.buffer, at, layout.length);
    if (action !== 'get') {
      this.blank(action, copy);
      this.applyToCopy(batch, at, undefined);
    }
    for (let first = 0; first < layout.length; first += TILE) {
      const count = Math.min(TILE, layout.length - first);
      if (out === undefined) {
        this.blank(action, operands.bytes(width));
        const list = width === 8 ? kernels.listChanged64 : kernels.listChanged32;
        this.way.move(action, keys.at, list(at, first, count, operands.at, keys.at, long.at), long.at, width);
      } else {
        const step = action === 'get' ? 0 : width;
        this.way.move(action, runOfKeys(this.table, first, count), count, at + first * width, step, cells, first);
      }
      yield false;
    }
    if (out === undefined) return;
    // The copy now has what the cells held, as in `moveTile`.
    yield true;
    this.applyToCopy(batch, at, out);
  }

  private applyToCopy(batch: Batch, copy: number, out: TypedArray | undefined): void {
    const { space, type, kernels } = this.table;
    for (let from = 0; from < batch.count; from += TILE) {
      const count = Math.min(TILE, batch.count - from);
      const [keys, operands] = [this.keysOf(batch, from, count), this.operandsOf(batch, from, count)];
      const previous = out === undefined ? 0 : space.results.placeFor(out, from, count);
      kernels[batch.action](copy, keys, count, operands, this.stepOf(batch), previous, false);
      if (out !== undefined) space.results.deliver(out, type, from, count);
    }
  }
}
