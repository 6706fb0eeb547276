/** `@tutti/ucx/bindings`: UCP's C API, one to one. */
export * from './generated/ucp/index.js';
export { StatusError, type Handle } from '@tutti/native-runtime';
