/** The sends and receives of a grid: those that fill its ghosts, and those that move it to another split. */
import type { DType, TypedArray } from '../../data/dtypes.js';
import { cellCount, stridesOf } from './cells.js';
import type { Block, Decomposition } from './decomposition.js';
import type { Pattern, Piece } from './pattern.js';

/** A rank's block in its array. Its own cell 0 is `array[offset]`. */
export interface Stored extends Block {
  readonly array: TypedArray;
  readonly dtype: DType;
  readonly strides: readonly number[];
  readonly offset: number;
}

/** Cells that are spread over the ranks: each rank's block, and where this rank keeps its own. */
export interface Spread {
  readonly blockOf: (rank: number) => Block | undefined;
  readonly own: Stored | undefined;
}

/** A box of a stored block. `first` counts from the block's own cell 0, so a ghost is negative. */
function pieceOf(
  { array, dtype, strides, offset }: Stored,
  peer: number,
  first: readonly number[],
  counts: readonly number[],
): Piece {
  const start = first.reduce((at, cell, axis) => at + cell * strides[axis], offset);
  return { array, dtype, peer, start, counts, strides };
}

/** Every list of -1, 0 and 1 with so many entries. */
function directionsOf(axes: number): number[][] {
  return axes === 0 ? [[]] : directionsOf(axes - 1).flatMap((rest) => [-1, 0, 1].map((step) => [...rest, step]));
}

/** All ranks go through the directions in one order, so what one sends in a direction meets its neighbour's receive. */
export function ghostPattern(decomposition: Decomposition, rank: number, own: Stored, hasCorners: boolean): Pattern {
  const { axes } = decomposition;
  const { shape } = own;
  const coords = decomposition.coordsOf(rank);
  const [sends, receives]: Piece[][] = [[], []];
  for (const direction of directionsOf(axes.length)) {
    const steps = direction.filter((step) => step !== 0).length;
    const counts = direction.map((step, axis) => (step === 0 ? shape[axis] : axes[axis].ghosts));
    if (steps === 0 || (steps > 1 && !hasCorners) || cellCount({ counts }) === 0) continue;
    const [to, from] = [1, -1].map((sign) =>
      decomposition.rankAt(coords.map((coord, axis) => coord + sign * direction[axis])),
    );
    const edge = direction.map((step, axis) => (step > 0 ? shape[axis] - axes[axis].ghosts : 0));
    const ghosts = direction.map((step, axis) => {
      if (step === 0) return 0;
      return step > 0 ? -axes[axis].ghosts : shape[axis];
    });
    if (to !== undefined) sends.push(pieceOf(own, to, edge, counts));
    if (from !== undefined) receives.push(pieceOf(own, from, ghosts, counts));
  }
  return { sends, receives, overlaps: false, isCollective: false };
}

/** The cells that this rank's block has in common with each rank's block of another spread. */
function commonCells(own: Stored | undefined, other: Spread, size: number): Piece[] {
  return Array.from({ length: size }, (_, peer): Piece[] => {
    const block = other.blockOf(peer);
    if (own === undefined || block === undefined) return [];
    const first = own.start.map((start, axis) => Math.max(start, block.start[axis]));
    const ends = own.start.map((start, axis) =>
      Math.min(start + own.shape[axis], block.start[axis] + block.shape[axis]),
    );
    const counts = ends.map((end, axis) => Math.max(0, end - first[axis]));
    const within = first.map((cell, axis) => cell - own.start[axis]);
    return cellCount({ counts }) === 0 ? [] : [pieceOf(own, peer, within, counts)];
  }).flat();
}

export function movePattern(from: Spread, to: Spread, size: number): Pattern {
  return {
    sends: commonCells(from.own, to, size),
    receives: commonCells(to.own, from, size),
    overlaps: false,
    isCollective: true,
  };
}

/** A whole grid in one array on `root`, which is the only rank to pass it. */
export function wholeOn(root: number, shape: readonly number[], dtype: DType, array: TypedArray | undefined): Spread {
  const block = { start: shape.map(() => 0), shape };
  return {
    blockOf: (rank) => (rank === root ? block : undefined),
    own: array && { ...block, array, dtype, strides: stridesOf(shape), offset: 0 },
  };
}
