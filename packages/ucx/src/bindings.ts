/** `@tutti/ucx/bindings`: UCP's C API, one to one. */
export * from './generated/ucp/index.js';
export type { Handle } from './generated/runtime/handle.js';
export { StatusError } from './generated/runtime/library.js';
