export { allReduceCompressed, type CompressedOptions, type Gradient } from './all-reduce-compressed.js';
export { cast } from './compressors/cast.js';
export { none } from './compressors/none.js';
export { powerSgd } from './compressors/power-sgd.js';
export { quantize } from './compressors/quantize.js';
export { randomK } from './compressors/random-k.js';
export { topK } from './compressors/top-k.js';

export type { Codec, Compressor, Floats, Rounds, Step } from './compressor.js';
