/** `comm.neighbours`: checks a list of sends and receives, and gives the halo that exchanges them. */
import { arrayOf, checkOpen, rankOf } from '../../api/arguments.js';
import { submitComposed } from '../../api/compose.js';
import { checkOptions, type Given } from '../../checks.js';
import { typeOfArray } from '../../data/arrays.js';
import type { TypedArray } from '../../data/dtypes.js';
import { invalid } from '../../errors.js';
import type { Context } from '../../runtime/context.js';
import type { Handle } from '../../runtime/handle.js';
import { show } from '../../wording.js';
import { runOf, type Cells } from './cells.js';
import { Exchange } from './exchange.js';
import { Lifetime } from './lifetime.js';
import { checkOverlap } from './overlap.js';
import type { Piece } from './pattern.js';
import type * as api from './types.js';

const WHERE = 'neighbours';
const KNOWN = new Set(['sends', 'receives', 'label', 'signal', 'timeoutMs']);
/** What a send and a receive call their peer and their array. */
const FIELDS = { sends: ['to', 'data'], receives: ['from', 'out'] } as const;
const MOST_INDEX = 2 ** 32 - 1;

class Halo implements Record<keyof api.Halo, unknown> {
  readonly #life: Lifetime;

  constructor(life: Lifetime) {
    this.#life = life;
  }

  exchange(options?: unknown): Handle<unknown> {
    return this.#life.run(options);
  }

  close(options?: unknown): Handle<unknown> {
    return this.#life.close(options, [], () => {});
  }

  async [Symbol.asyncDispose](): Promise<void> {
    if (this.#life.needsClosing) await this.close();
  }
}

/** The indices are copied, so the program may change its own. Adjacent ones become a run, which is faster. */
function cellsOf(name: string, array: TypedArray, given: unknown): Cells {
  if (given === undefined) return runOf(array, 0, array.length);
  const isList = Array.isArray(given) || (ArrayBuffer.isView(given) && !(given instanceof DataView));
  if (!isList) throw invalid(`${WHERE}: \`${name}\` must be an array of indices, but is ${show(given)}.`);
  if (!Array.isArray(given)) typeOfArray(WHERE, name, given, undefined);
  const list = given as ArrayLike<unknown>;
  const most = Math.min(array.length - 1, MOST_INDEX);
  const indices = new Uint32Array(list.length);
  let isRun = true;
  for (let i = 0; i < list.length; i++) {
    const index = typeof list[i] === 'bigint' ? Number(list[i]) : (list[i] as number);
    if (!Number.isInteger(index) || index < 0 || index > most) {
      const rule = most < 0 ? 'the array is empty' : `an index must be an integer from 0 to ${most}`;
      throw invalid(`${WHERE}: \`${name}[${i}]\` is ${show(list[i])}, but ${rule}.`);
    }
    indices[i] = index;
    isRun &&= index === indices[0] + i;
  }
  return isRun ? runOf(array, indices[0] ?? 0, indices.length) : { ...runOf(array, 0, indices.length), indices };
}

function piecesOf(context: Context, options: Given, side: keyof typeof FIELDS): Piece[] {
  const list = options[side] ?? [];
  const [peerField, arrayField] = FIELDS[side];
  if (!Array.isArray(list)) throw invalid(`${WHERE}: \`${side}\` must be an Array, but is ${show(list)}.`);
  const known = new Set([peerField, arrayField, 'indices', 'dtype']);
  return Array.from(list, (entry: unknown, i): Piece[] => {
    const name = `${side}[${i}]`;
    const given = checkOptions(`${WHERE}: \`${name}\``, entry ?? null, known);
    const array = arrayOf(WHERE, `${name}.${arrayField}`, given[arrayField]);
    const dtype = typeOfArray(WHERE, `${name}.${arrayField}`, array, given.dtype).name;
    const cells = cellsOf(`${name}.indices`, array, given.indices);
    if (given[peerField] === null) return [];
    return [{ ...cells, dtype, name, peer: rankOf(context, WHERE, `${name}.${peerField}`, given[peerField]) }];
  }).flat();
}

export function openHalo(context: Context, given: unknown): Handle<unknown> {
  checkOpen(context, WHERE);
  const options = checkOptions(WHERE, given ?? null, KNOWN);
  const sends = piecesOf(context, options, 'sends');
  const receives = piecesOf(context, options, 'receives');
  const pattern = { sends, receives, overlaps: checkOverlap(WHERE, sends, receives), isCollective: false };
  // The arrays are claimed while the halo is set up, so that none is freed before the exchange can hear of it.
  const reads = [...new Set([...sends, ...receives].map(({ array }) => array))];
  return submitComposed(context, { name: WHERE, signature: '', reads }, options, function* (inner) {
    const id = ++context.exchangesMade;
    const exchange = yield* Exchange.open(inner, 'exchange', `halo ${id}`, pattern);
    return new Halo(new Lifetime(context, 'halo', id, exchange));
  });
}
