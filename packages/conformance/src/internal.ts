/** `@tutti/conformance/internal`: the suite's parts, for the tests of Tutti's own packages. It promises nothing. */
export { bitsOf, DTYPES, INTEGERS, NARROW, opsOf, reduce, same, store, valueOf } from './reference/arithmetic.js';
export { largest, once, powerStep, quantized, rounded, twice } from './reference/compression.js';
export { fillPeriodic, hash, PERIOD, valueAt } from './reference/data.js';
export { plainDevice, toyLibrary } from './reference/devices.js';
export { passiveDevice } from './suite/passive-device.js';
export { SCENARIOS } from './suite/all.js';
export { tour } from './suite/composed.js';
export { COLLECTIVES, exercise, exerciseAll, prepare } from './suite/exercise.js';
export { equal, ok, rejects, throws } from './suite/expect.js';
export { exerciseAllOn, exerciseOn } from './suite/on-device.js';
export { compute, sleep } from './suite/timing.js';
