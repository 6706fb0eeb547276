/** Payload: the k values alone, summed by an allReduce. State: the number of steps taken, as a u64. */
import { checkInteger, checkOptions } from '../checks.js';
import type { Codec, Compressor } from '../compressor.js';
import { bytesOf, floatsIn } from '../floats.js';
import { allFinite } from '../kernels/elementwise.js';
import { streamOf, uniform } from '../random.js';
import { damaged } from '../saved-state.js';
import { checkRatio, keptOf } from './ratio.js';
import { stateful } from './state.js';

/**
 * One index from each of `count` stretches of near-equal length, so they are distinct and memory is read in order.
 * The stretches start at a random index and wrap around, which gives every index the same chance.
 */
function drawIndices(stream: number, count: number, length: number): Float64Array {
  const indices = new Float64Array(count);
  const short = Math.floor(length / count);
  // This many stretches are one element longer. `owed` spreads them evenly among the others.
  const longer = length % count;
  let start = Math.floor(uniform(stream, -1) * length);
  for (let i = 0, owed = 0; i < count; i++) {
    owed += longer;
    const stretch = owed >= count ? short + 1 : short;
    if (owed >= count) owed -= count;
    const index = start + Math.floor(uniform(stream, i) * stretch);
    indices[i] = index < length ? index : index - length;
    start += stretch;
  }
  return indices;
}

function codecOf(indices: Float64Array, label: string): Codec {
  return {
    label,
    byteLength: (_, width) => indices.length * width,
    encode(values, payload) {
      const kept = floatsIn(payload, values.BYTES_PER_ELEMENT);
      for (let i = 0; i < kept.length; i++) kept[i] = values[indices[i]];
      // All ranks send the same indices. So a NaN or infinity that the draw missed is reported as a NaN at the first
      // index.
      if (!allFinite(values) && allFinite(kept)) kept[0] = NaN;
    },
    decode(payload, target, sign) {
      const kept = floatsIn(payload, target.BYTES_PER_ELEMENT);
      for (let i = 0; i < kept.length; i++) target[indices[i]] += sign * kept[i];
    },
  };
}

const stateOf = (steps: number): Uint8Array => bytesOf(BigUint64Array.of(BigInt(steps)));
const stepsIn = (state: Uint8Array): number => Number(new BigUint64Array(state.buffer)[0]);

/** All ranks send the same `ceil(ratio * length)` entries, drawn anew at each step from `seed`, which is 0 by default. */
export function randomK(options: { ratio: number; seed?: number }): Compressor {
  const { ratio: givenRatio, seed: givenSeed = 0 } = checkOptions('randomK', options, ['ratio', 'seed']);
  const ratio = checkRatio('randomK', givenRatio);
  const seed = checkInteger('randomK', 'seed', givenSeed, 0);
  return {
    needsResidual: true,
    ...stateful(`randomK({ ratio: ${ratio}, seed: ${seed} })`, {
      initial: stateOf(0),
      validate(state) {
        if (!Number.isSafeInteger(stepsIn(state))) throw damaged('its count of steps is out of range');
      },
      *advance(step, state) {
        const steps = stepsIn(state);
        const { length } = step.values;
        const indices = drawIndices(streamOf(seed, steps), keptOf(ratio, length), length);
        yield* step.sum(codecOf(indices, `randomK after ${steps} steps`));
        return stateOf(steps + 1);
      },
    }),
  };
}
