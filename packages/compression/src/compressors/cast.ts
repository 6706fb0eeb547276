/**
 * Payload: the values' bits. It takes the `slices` route, so ranks add in full precision, and the rounding of the sum
 * goes into the residual too.
 */
import { checkChoice } from '../checks.js';
import type { Codec, Compressor } from '../compressor.js';
import { addWidened, narrow } from '../kernels/elementwise.js';
import { stateless } from './state.js';

const halvesIn = ({ buffer, byteOffset, length }: Uint8Array): Uint16Array =>
  new Uint16Array(buffer, byteOffset, length / 2);

/** Sends 16-bit floats, rounded to nearest even. In f16, a magnitude of 65,520 or more becomes infinite. */
export function cast(dtype: 'f16' | 'bf16'): Compressor {
  checkChoice('cast', 'dtype', dtype, ['f16', 'bf16']);
  const codec: Codec = {
    byteLength: (length) => 2 * length,
    encode: (values, payload) => narrow(dtype, halvesIn(payload), values),
    decode: (payload, target, sign) => addWidened(dtype, target, halvesIn(payload), sign),
  };
  return { ...stateless(`cast('${dtype}')`), exchange: (step) => step.slices(codec) };
}
