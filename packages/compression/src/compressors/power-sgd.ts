/**
 * PowerSGD (Vogels, Karimireddy and Jaggi, 2019): one step of power iteration a call, from the last call's right factor.
 * Cost: two allReduces, of rank * rows and of rank * columns floats. State: the right factor, as unit vectors of f32.
 */
import { TuttiError } from '@tutti/core';
import { checkInteger, checkOptions, invalid, refuse } from '../checks.js';
import type { Compressor, Floats, Rounds, Step } from '../compressor.js';
import { leanAllReduce } from '../exchange/traffic.js';
import { bytesOf, floatsIn } from '../floats.js';
import { multiply, normalize, orthonormalize } from '../kernels/low-rank.js';
import { streamOf, uniform } from '../random.js';
import { crc32, damaged } from '../saved-state.js';
import { stateful } from './state.js';

/** Both factors and a row must fit in 32-bit addresses. */
const LARGEST_FACTORS = 2 ** 27;

/**
 * The right factor for the next call. A vector that came out zero or not finite would stay so for ever, so it keeps its
 * earlier value.
 */
function nextState(state: Uint8Array, right: Floats, rank: number): Uint8Array {
  const next = floatsIn(state.slice(), 4);
  const columns = right.length / rank;
  for (let from = 0; from < right.length; from += columns) {
    const vector = new Float64Array(right.subarray(from, from + columns));
    if (normalize(vector)) next.set(vector, from);
  }
  return bytesOf(next);
}

function firstState(rank: number, columns: number): Uint8Array {
  const stream = streamOf(rank, columns);
  const drawn = Float64Array.from({ length: rank * columns }, (_, i) => uniform(stream, i) - 0.5);
  return nextState(new Uint8Array(4 * drawn.length), drawn, rank);
}

function* iterate(step: Step, state: Uint8Array, rank: number, rows: number): Rounds<Uint8Array> {
  const { inner, op, values, result, denseBytes } = step;
  const Factor = (values.BYTES_PER_ELEMENT === 8 ? Float64Array : Float32Array) as Float32ArrayConstructor;
  const left = new Factor(rank * rows);
  const right = new Factor(floatsIn(state, 4));
  const bytes = left.byteLength + right.byteLength;
  if (bytes >= denseBytes) {
    yield* step.dense();
    return state;
  }
  const options = { op, ...leanAllReduce(bytes, inner.size, denseBytes) };
  multiply('leftFactor', values, left, right, rank);
  yield inner.allReduce(left, { ...options, label: `powerSgd from the state ${crc32(state).toString(16)}` });
  orthonormalize(left, rank);
  multiply('rightFactor', values, left, right.fill(0), rank);
  // Each rank takes its own projection out of its residual. The ranks' projections add up to the result.
  if (step.feedsBack) multiply('subtractProduct', values, left, right, rank);
  yield inner.allReduce(right, options);
  multiply('addProduct', result, left, right, rank);
  return nextState(state, right, rank);
}

function checkShape(shape: unknown): number[] {
  if (!Array.isArray(shape)) refuse('powerSgd', 'shape', "an Array of the tensor's dimensions", shape);
  return Array.from(shape, (size, i) => checkInteger('powerSgd', `shape[${i}]`, size, 0));
}

/**
 * Sends a low-rank approximation of the tensor, as two factors of `rank` vectors each. The tensor is taken as a
 * row-major matrix of `shape[0]` rows. If the factors would be no smaller than it, as for a vector, it is sent whole.
 */
export function powerSgd(options: { rank: number; shape: readonly number[] }): Compressor {
  const given = checkOptions('powerSgd', options, ['rank', 'shape']);
  const rank = checkInteger('powerSgd', 'rank', given.rank, 1);
  const shape = checkShape(given.shape);
  const [rows = 1, ...others] = shape;
  const columns = others.reduce((product, size) => product * size, 1);
  const name = `powerSgd({ rank: ${rank}, shape: [${shape.join(', ')}] })`;
  const isSmaller = rank * (rows + columns) < rows * columns;
  if (isSmaller && rank * (rows + columns) > LARGEST_FACTORS)
    throw new TuttiError('ERR_UNSUPPORTED', `${name}: its factors would have over 2^27 entries. Lower the rank.`);
  return {
    needsResidual: true,
    check(length) {
      if (length !== rows * columns)
        throw invalid(`allReduceCompressed: ${name} takes ${rows * columns} elements, but \`data\` has ${length}.`);
    },
    ...stateful(name, {
      initial: isSmaller ? firstState(rank, columns) : new Uint8Array(0),
      validate(state) {
        if (!floatsIn(state, 4).every((entry) => Math.abs(entry) <= 1)) throw damaged('its factor is out of range');
      },
      *advance(step, state) {
        if (isSmaller) return yield* iterate(step, state, rank, rows);
        yield* step.dense();
        return state;
      },
    }),
  };
}
