/**
 * Payload: each block's scale, then the codes. It takes the `slices` route. With `gather`, each of p ranks would send
 * p/2 times as much, so 8 bits would save nothing on 8 ranks.
 */
import { checkChoice, checkOptions } from '../checks.js';
import type { Codec, Compressor } from '../compressor.js';
import { floatsIn } from '../floats.js';
import { eachTile, reserve, TILE_BYTES } from '../kernels/workspace.js';
import { stateless } from './state.js';

/** `kBlock` in quantize.hpp. */
const BLOCK = 128;
const blocksOf = (length: number): number => Math.ceil(length / BLOCK);

function codecOf(bits: 4 | 8): Codec {
  const codeBytes = (length: number): number => Math.ceil((length * bits) / 8);
  return {
    byteLength: (length, width) => blocksOf(length) * width + codeBytes(length),
    encode(values, payload) {
      const scales = floatsIn(payload, values.BYTES_PER_ELEMENT, blocksOf(values.length));
      const [space, kernels, tile, scalesAt, codesAt] = reserve(values, TILE_BYTES, TILE_BYTES, TILE_BYTES);
      const kernel = kernels[`to_q${bits}`];
      eachTile(values.length, (from, count) => {
        space.loadPadded(tile, values, from, count, BLOCK);
        kernel(scalesAt, codesAt, tile, blocksOf(count));
        space.store(scalesAt, scales, from / BLOCK, blocksOf(count));
        space.store(codesAt, payload, scales.byteLength + codeBytes(from), codeBytes(count));
      });
    },
    decode(payload, target, sign) {
      const scales = floatsIn(payload, target.BYTES_PER_ELEMENT, blocksOf(target.length));
      const [space, kernels, tile, scalesAt, codesAt] = reserve(target, TILE_BYTES, TILE_BYTES, TILE_BYTES);
      const kernel = kernels[`add_q${bits}`];
      eachTile(target.length, (from, count) => {
        space.load(tile, target, from, count);
        space.load(scalesAt, scales, from / BLOCK, blocksOf(count));
        space.load(codesAt, payload, scales.byteLength + codeBytes(from), codeBytes(count));
        const reached = from / BLOCK + kernel(tile, scalesAt, codesAt, blocksOf(count), sign);
        if (reached < blocksOf(from + count))
          throw new RangeError(`block ${reached} has the scale ${scales[reached]}, which is no finite magnitude.`);
        space.store(tile, target, from, count);
      });
    },
  };
}

/** Sends integers of 8 or 4 bits, rounded to nearest, with the largest magnitude of each 128 values as their scale. */
export function quantize(options: { bits: 8 | 4 }): Compressor {
  const bits = checkChoice('quantize', 'bits', checkOptions('quantize', options, ['bits']).bits, [8, 4]);
  const codec = codecOf(bits);
  return { ...stateless(`quantize({ bits: ${bits} })`), exchange: (step) => step.slices(codec) };
}
