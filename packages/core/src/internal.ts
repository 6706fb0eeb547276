/** `@tutti/core/internal`: what Tutti's own backends and parts build on. It is not a stable API. */
export * from './backend/internal.js';
export type * from './backend/parts.js';
export { reasonOf } from './errors.js';
export { assemble } from './transport/assemble.js';
export { SPIN_MS } from './transport/host-link.js';
export { pathVariable, switchOf } from './variables.js';
export { checkCount } from './checks.js';
export { bytesOf } from './data/arrays.js';
export { checkDType } from './data/dtypes.js';
export { allEnded } from './data/work.js';
export { invalid } from './errors.js';
export { show } from './wording.js';
