import type { Compressor } from '../compressor.js';
import { stateless } from './state.js';

/** Sends everything: the bits of `allReduce`, after adding any residual. */
export function none(): Compressor {
  return { ...stateless('none()'), exchange: (step) => step.dense() };
}
