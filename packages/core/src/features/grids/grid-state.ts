/** One grid on one rank: its memory, and the moves to other grids that it has set up. */
import { barrier } from '../../api/whole.js';
import { NO_OPTIONS } from '../../checks.js';
import type { ElementType } from '../../data/dtypes.js';
import { markAllocated, markFreed } from '../../data/freed.js';
import type { FullContext } from '../../membership/create.js';
import type { Scope } from '../../runtime/operation.js';
import type { Attachment } from '../../runtime/parts.js';
import { product, stridesOf } from './cells.js';
import type { Block, Decomposition } from './decomposition.js';
import { Exchange } from './exchange.js';
import { movePattern, type Spread, type Stored } from './patterns.js';

type Rounds = Generator<unknown, void, unknown>;

/** A move keeps its tables and buffers for the next time if a block has up to this many bytes. Setting up a longer one costs little beside its copy. */
const MOST_KEPT_BYTES = 16 * 2 ** 20;

function openMove(inner: Scope, what: string, from: Spread, to: Spread): Generator<unknown, Exchange, unknown> {
  return Exchange.open(inner, inner.parent!.where, what, movePattern(from, to, inner.context.size));
}

/** Moves cells from one spread to another, and keeps nothing. */
export function* moveOnce(inner: Scope, what: string, from: Spread, to: Spread): Rounds {
  const exchange = yield* openMove(inner, what, from, to);
  yield exchange.start(inner, NO_OPTIONS);
  // On a shared heap, a neighbour may still be reading this rank's buffers.
  if (inner.context.heap !== undefined) yield barrier(inner, undefined);
  exchange.free(true);
}

export class GridState implements Attachment, Spread {
  readonly own: Stored;
  readonly wholeShape: readonly number[];
  /** Its dtype and shape, as errors show them. */
  readonly text: string;
  private readonly block: Uint8Array;
  /** The moves that this grid keeps, by the grid that each goes to, and the grids that keep a move to this one. */
  private readonly moves = new Map<GridState, Exchange>();
  private readonly sources = new Set<GridState>();

  constructor(
    readonly context: FullContext,
    readonly type: ElementType,
    readonly decomposition: Decomposition,
  ) {
    const { axes } = decomposition;
    const { start, shape } = decomposition.blockOf(context.rank);
    const padded = shape.map((length, axis) => length + 2 * axes[axis].ghosts);
    const strides = stridesOf(padded);
    const offset = axes.reduce((sum, { ghosts }, axis) => sum + ghosts * strides[axis], 0);
    this.block = context.memory.alloc(product(padded) * type.bytes);
    const array = new type.Array(this.block.buffer, this.block.byteOffset, product(padded));
    markAllocated(array);
    this.own = { array, dtype: type.name, start, shape, strides, offset };
    this.wholeShape = axes.map(({ length }) => length);
    this.text = `${type.name} x [${this.wholeShape.join(', ')}]`;
    context.attachments.add(this);
  }

  readonly blockOf = (rank: number): Block => this.decomposition.blockOf(rank);

  /** The move to another grid, if one is kept from an earlier `copyTo`. That is so on every rank or on none. */
  keptMove(to: GridState): Exchange | undefined {
    return this.moves.get(to);
  }

  /** Whether a kept move from this grid or to it is under way. A rank with no cells in the grid has no claim to show that. */
  get isMoving(): boolean {
    const incoming = Array.from(this.sources, (source) => source.moves.get(this)!);
    return [...this.moves.values(), ...incoming].some(({ isRunning }) => isRunning);
  }

  *copyTo(inner: Scope, to: GridState, what: string): Rounds {
    if (to === this) return;
    const blockBytes = (product(this.wholeShape) * this.type.bytes) / this.context.size;
    if (blockBytes > MOST_KEPT_BYTES) return yield* moveOnce(inner, what, this, to);
    const move = yield* openMove(inner, what, this, to);
    this.moves.set(to, move);
    to.sources.add(this);
    yield move.start(inner, NO_OPTIONS);
  }

  fail(): void {}

  /** The communicator is closing with the grid still open. The communicator closes the grid's moves itself. */
  close(): void {
    if (!this.context.attachments.delete(this)) return;
    markFreed(this.own.array);
    this.context.memory.free(this.block);
  }

  /** Frees the grid and its moves, once every rank has finished with it. */
  free(): void {
    for (const to of this.moves.keys()) this.dropMove(to);
    for (const source of this.sources) source.dropMove(this);
    this.close();
  }

  private dropMove(to: GridState): void {
    this.moves.get(to)!.free(true);
    this.moves.delete(to);
    to.sources.delete(this);
  }
}
