/** `comm.grid`, and the object that its user holds. */
import {
  arrayOf,
  checkOpen,
  enter,
  matching,
  optionNames,
  rankOf,
  refuseAlgorithm,
  type OptionNames,
} from '../../api/arguments.js';
import { submitComposed } from '../../api/compose.js';
import { regroup } from '../../api/split.js';
import { barrier } from '../../api/whole.js';
import { checkInteger, checkOptions, checkString, type Given } from '../../checks.js';
import { newArray, overlap } from '../../data/arrays.js';
import { checkDType, type DType, type TypedArray } from '../../data/dtypes.js';
import { invalid, TuttiError } from '../../errors.js';
import type { FullContext } from '../../membership/create.js';
import type { Handle } from '../../runtime/handle.js';
import { show } from '../../wording.js';
import { product } from './cells.js';
import { chooseSplit, Decomposition } from './decomposition.js';
import { Exchange } from './exchange.js';
import { axesOf, checkBoolean, GRID_OPTIONS } from './grid-options.js';
import { GridState, moveOnce } from './grid-state.js';
import { Lifetime } from './lifetime.js';
import { ghostPattern, wholeOn } from './patterns.js';

type Wrap = (context: FullContext) => unknown;

const PLAIN = optionNames();
const GATHER = optionNames('root', 'out');
const SCATTER = optionNames('root');

/** The state of a grid, which must be open, and nothing for any other object. The class sets it. */
export let gridStateOf: (where: string, value: object) => GridState | undefined;

class Grid {
  readonly dtype: DType;
  readonly wholeShape: readonly number[];
  readonly shape: readonly number[];
  readonly start: readonly number[];
  readonly strides: readonly number[];
  readonly offset: number;
  readonly ranks: readonly number[];
  readonly coords: readonly number[];
  readonly #state: GridState;
  readonly #life: Lifetime;
  readonly #wrap: Wrap;

  constructor(state: GridState, life: Lifetime, wrap: Wrap) {
    const { own, decomposition, context } = state;
    // These are copies, since Tutti goes on using its own. Frozen arrays would be slow to read in a program's loops.
    this.dtype = own.dtype;
    this.wholeShape = decomposition.axes.map(({ length }) => length);
    this.shape = [...own.shape];
    this.start = [...own.start];
    this.strides = [...own.strides];
    this.offset = own.offset;
    this.ranks = decomposition.axes.map(({ ranks }) => ranks);
    this.coords = decomposition.coordsOf(context.rank);
    this.#state = state;
    this.#life = life;
    this.#wrap = wrap;
  }

  static {
    gridStateOf = (where, value): GridState | undefined => {
      if (!(#state in value)) return undefined;
      value.#life.checkOpen(where);
      return value.#state;
    };
  }

  get local(): TypedArray {
    this.#life.checkOpen('local');
    return this.#state.own.array;
  }

  exchange(options?: unknown): Handle<unknown> {
    return this.#life.run(options);
  }

  #enter(name: string, given: unknown, known: OptionNames): Given {
    this.#life.checkOpen(name);
    const options = enter(this.#state.context, name, given, known);
    refuseAlgorithm(name, options);
    return options;
  }

  copyTo(other: unknown, given?: unknown): Handle<unknown> {
    const name = 'grid.copyTo';
    const options = this.#enter(name, given, PLAIN);
    if (typeof other !== 'object' || other === null || !(#state in other))
      throw invalid(`${name}: its argument must be a grid, but is ${show(other)}.`);
    other.#life.checkOpen(name);
    const [from, to] = [this.#state, other.#state];
    if (to.context !== from.context) throw invalid(`${name}: both grids must belong to one communicator.`);
    if (to.text !== from.text)
      throw invalid(`${name}: both grids need the same dtype and shape, but are ${from.text} and ${to.text}.`);
    const signature = `grid ${this.#life.id} to grid ${other.#life.id}`;
    const move = from.keptMove(to);
    if (move !== undefined) {
      // A labelled barrier checks that the ranks agree as a composed call would, and can take the short path.
      move.checkFree(undefined);
      const label = `${name}(${signature})${options.label === undefined ? '' : ` ${checkString(name, 'label', options.label)}`}`;
      return move.startAfter(barrier(from.context, { ...options, label }), options);
    }
    const recipe = { name, signature, reads: from === to ? [] : [from.own.array], writes: [to.own.array] };
    return submitComposed(from.context, recipe, options, (inner) => from.copyTo(inner, to, signature));
  }

  /** Checks an array that holds the whole grid. */
  #whole(where: string, name: string, value: unknown): TypedArray {
    const { type, own, wholeShape } = this.#state;
    const array = arrayOf(where, name, value);
    matching(where, name, array, type, product(wholeShape), { dtype: type.kind === 'narrow' ? type.name : undefined });
    if (overlap(array, own.array))
      throw invalid(`${where}: \`${name}\` must not be a part of the grid's own \`local\`.`);
    return array;
  }

  gather(given: unknown): Handle<unknown> {
    const name = 'grid.gather';
    const options = this.#enter(name, given, GATHER);
    const state = this.#state;
    const { context, type, own, wholeShape } = state;
    const root = rankOf(context, name, 'root', options.root);
    let whole: TypedArray | undefined;
    if (context.rank === root)
      whole =
        options.out === undefined ? newArray(name, type, product(wholeShape)) : this.#whole(name, 'out', options.out);
    const signature = `grid ${this.#life.id}, root ${root}`;
    const recipe = { name, signature, reads: [own.array], writes: whole && [whole] };
    return submitComposed(context, recipe, options, function* (inner) {
      yield* moveOnce(inner, signature, state, wholeOn(root, wholeShape, type.name, whole));
      return whole;
    });
  }

  scatter(data: unknown, given: unknown): Handle<unknown> {
    const name = 'grid.scatter';
    const options = this.#enter(name, given, SCATTER);
    const state = this.#state;
    const { context, type, own, wholeShape } = state;
    const root = rankOf(context, name, 'root', options.root);
    const whole = context.rank === root ? this.#whole(name, 'whole', data) : undefined;
    const signature = `grid ${this.#life.id}, root ${root}`;
    const recipe = { name, signature, reads: whole && [whole], writes: [own.array] };
    return submitComposed(context, recipe, options, (inner) =>
      moveOnce(inner, signature, wholeOn(root, wholeShape, type.name, whole), state),
    );
  }

  along(given: unknown, options?: unknown): Handle<unknown> {
    const name = 'grid.along';
    const checked = this.#enter(name, options, PLAIN);
    const { context, decomposition } = this.#state;
    const axis = checkInteger(name, 'axis', given, 0, decomposition.axes.length - 1);
    const coords = decomposition.coordsOf(context.rank);
    const recipe = { name, signature: `grid ${this.#life.id}, axis ${axis}` };
    return regroup(context, recipe, decomposition.rankAt(coords.with(axis, 0))!, coords[axis], checked, this.#wrap);
  }

  close(options?: unknown): Handle<unknown> {
    const state = this.#state;
    if (state.isMoving)
      throw new TuttiError('ERR_BUFFER_BUSY', 'grid.close: a `copyTo` is still pending. Await its handle first.');
    return this.#life.close(options, [state.own.array], () => state.free());
  }

  async [Symbol.asyncDispose](): Promise<void> {
    if (this.#life.needsClosing) await this.close();
  }
}

/** `wrap` makes the communicator that `along` gives. */
export function openGrid(
  context: FullContext,
  dtype: unknown,
  shape: unknown,
  given: unknown,
  wrap: Wrap,
): Handle<unknown> {
  const name = 'grid';
  checkOpen(context, name);
  const options = checkOptions(name, given, GRID_OPTIONS);
  const type = checkDType(name, dtype);
  const hasCorners = checkBoolean('corners', options.corners ?? true);
  const axes = chooseSplit(name, axesOf(shape, options, context.size), context.size);
  // The memory is taken now, so that a lack of it is thrown at the call.
  const state = new GridState(context, type, new Decomposition(axes));
  const listOf = (field: 'ghosts' | 'isPeriodic' | 'ranks'): string =>
    `[${axes.map((axis) => axis[field]).join(', ')}]`;
  const signature = `${state.text}, ghosts ${listOf('ghosts')}, periodic ${listOf('isPeriodic')}, corners ${hasCorners}, ranks ${listOf('ranks')}`;
  try {
    return submitComposed(context, { name, signature }, options, function* (inner) {
      const id = ++context.exchangesMade;
      const pattern = ghostPattern(state.decomposition, context.rank, state.own, hasCorners);
      const exchange = yield* Exchange.open(inner, 'exchange', `grid ${id}`, pattern);
      return new Grid(state, new Lifetime(context, 'grid', id, exchange), wrap);
    });
  } catch (error) {
    state.free();
    throw error;
  }
}
