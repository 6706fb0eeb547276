/** Payload: the k values, then their indices as ascending u32s. Gathered: 8k(p - 1) bytes from each of p ranks, for f32. */
import { TuttiError } from '@tutti/core';
import { checkOptions } from '../checks.js';
import type { Codec, Compressor, Floats } from '../compressor.js';
import { floatsIn } from '../floats.js';
import { MAX_SELECTED, selectLargest } from '../kernels/select.js';
import { checkRatio, keptOf } from './ratio.js';
import { stateless } from './state.js';

function entriesOf(payload: Uint8Array, width: number): [Floats, Uint32Array] {
  const count = payload.length / (width + 4);
  return [floatsIn(payload, width, count), new Uint32Array(payload.buffer, payload.byteOffset + count * width, count)];
}

function check(payload: Uint8Array, length: number, width: number): void {
  const [, indices] = entriesOf(payload, width);
  let least = 0;
  for (let i = 0; i < indices.length; i++) {
    if (indices[i] < least || indices[i] >= length)
      throw new RangeError(`entry ${i} has the index ${indices[i]}, but indices must ascend and stay below ${length}.`);
    least = indices[i] + 1;
  }
}

function decode(payload: Uint8Array, target: Floats, sign: number): void {
  const [values, indices] = entriesOf(payload, target.BYTES_PER_ELEMENT);
  for (let i = 0; i < indices.length; i++) target[indices[i]] += sign * values[i];
}

/** Each rank sends its `ceil(ratio * length)` entries of largest magnitude. Ties go to the lower index. */
export function topK(options: { ratio: number }): Compressor {
  const ratio = checkRatio('topK', checkOptions('topK', options, ['ratio']).ratio);
  const codec: Codec = {
    byteLength: (length, width) => keptOf(ratio, length) * (width + 4),
    encode: (values, payload) => selectLargest(values, ...entriesOf(payload, values.BYTES_PER_ELEMENT)),
    check,
    decode,
  };
  return {
    ...stateless(`topK({ ratio: ${ratio} })`),
    needsResidual: true,
    check(length) {
      if (keptOf(ratio, length) <= MAX_SELECTED) return;
      throw new TuttiError(
        'ERR_UNSUPPORTED',
        `topK: it keeps at most 2^27 entries, not ${keptOf(ratio, length)} of ${length}. Split the tensor.`,
      );
    },
    exchange: (step) => step.gather(codec),
  };
}
