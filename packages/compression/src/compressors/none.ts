import type { Compressor } from '../compressor.js';
import { stateless } from './state.js';

/** A compressor that compresses nothing. It gives the same bits as `allReduce`, after adding any residual. */
export function none(): Compressor {
  return { ...stateless('none()'), exchange: (step) => step.dense() };
}
