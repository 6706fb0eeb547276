/** How a grid is split into blocks, one for each rank. Ranks are laid out row-major, as the cells are. */
import { invalid } from '../../errors.js';
import { product, stridesOf } from './cells.js';

/** One axis of a grid. `ranks` is how many blocks it is cut into, or 0 while that is still to be chosen. */
export interface Axis {
  readonly length: number;
  readonly ghosts: number;
  readonly isPeriodic: boolean;
  readonly ranks: number;
}

/** The cells that one rank owns: where they begin in the whole, and how many they are, on each axis. */
export interface Block {
  readonly start: readonly number[];
  readonly shape: readonly number[];
}

/** Where a block starts on an axis. The first `length % ranks` blocks have one cell more than the others. */
const startOn = ({ length, ranks }: Axis, coord: number): number =>
  coord * Math.floor(length / ranks) + Math.min(coord, length % ranks);

const thinnest = ({ length, ranks }: Axis): number => Math.floor(length / ranks);

/** Every way of giving `size` ranks to the axes. Those that cut the earlier axes most come first. */
function* splitsOf(axes: readonly Axis[], size: number): Generator<Axis[]> {
  if (axes.length === 0) return yield* size === 1 ? [[]] : [];
  const [axis, ...rest] = axes;
  for (let ranks = size; ranks >= 1; ranks--) {
    if (size % ranks !== 0 || (axis.ranks !== 0 && axis.ranks !== ranks)) continue;
    for (const split of splitsOf(rest, size / ranks)) yield [{ ...axis, ranks }, ...split];
  }
}

/** How many cells cross between ranks in an exchange. A grid without ghosts is split as if it had a layer of them. */
function trafficOf(axes: readonly Axis[]): number {
  const hasGhosts = axes.some(({ ghosts }) => ghosts > 0);
  return axes.reduce((sum, axis) => {
    const cuts = axis.isPeriodic && axis.ranks > 1 ? axis.ranks : axis.ranks - 1;
    const area = product(axes.filter((other) => other !== axis).map(({ length }) => length));
    return sum + cuts * area * (hasGhosts ? axis.ghosts : 1);
  }, 0);
}

/** Chooses the free axes' `ranks` so that the least data moves. If it can, it leaves no rank without cells. */
export function chooseSplit(where: string, axes: readonly Axis[], size: number): Axis[] {
  const splits = [...splitsOf(axes, size)];
  if (splits.length === 0) {
    const asked = axes.map(({ ranks }) => ranks).join(', ');
    throw invalid(
      `${where}: \`ranks\` is [${asked}], which cannot multiply to the ${size} ranks of the communicator. An axis with 0 is left free.`,
    );
  }
  const thick = splits.filter((split) => split.every((axis) => thinnest(axis) >= axis.ghosts));
  const filled = thick.filter((split) => split.every((axis) => thinnest(axis) > 0));
  const cheapest = (some: Axis[][]): Axis[] =>
    some.reduce((best, split) => (trafficOf(split) < trafficOf(best) ? split : best));
  if (thick.length > 0) return cheapest(filled.length > 0 ? filled : thick);
  const split = cheapest(splits);
  const index = split.findIndex((axis) => thinnest(axis) < axis.ghosts);
  const axis = split[index];
  throw invalid(
    `${where}: a block would be thinner than its ghosts. Axis ${index} has ${axis.length} cells for ${axis.ranks} ranks, ` +
      `which leaves a block ${thinnest(axis)}, but \`ghosts\` is ${axis.ghosts}. Use fewer ranks or ghosts, or a larger grid.`,
  );
}

export class Decomposition {
  readonly size: number;
  private readonly rankStrides: readonly number[];

  constructor(readonly axes: readonly Axis[]) {
    const ranks = axes.map((axis) => axis.ranks);
    this.size = product(ranks);
    this.rankStrides = stridesOf(ranks);
  }

  coordsOf(rank: number): number[] {
    return this.axes.map(({ ranks }, axis) => Math.floor(rank / this.rankStrides[axis]) % ranks);
  }

  /** Coordinates wrap round on a periodic axis. Beyond the edge of any other there is no rank. */
  rankAt(coords: readonly number[]): number | undefined {
    if (this.axes.some(({ ranks, isPeriodic }, axis) => !isPeriodic && (coords[axis] < 0 || coords[axis] >= ranks)))
      return undefined;
    return this.axes.reduce(
      (rank, { ranks }, axis) => rank + ((coords[axis] + ranks) % ranks) * this.rankStrides[axis],
      0,
    );
  }

  blockOf(rank: number): Block {
    const coords = this.coordsOf(rank);
    const start = this.axes.map((axis, i) => startOn(axis, coords[i]));
    return { start, shape: this.axes.map((axis, i) => startOn(axis, coords[i] + 1) - start[i]) };
  }
}
