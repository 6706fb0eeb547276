/** `@tutti/native-cuda/bindings`: the C APIs of the CUDA driver and of NCCL, one to one. */
export * from './generated/cuda/index.js';
export * from './generated/nccl/index.js';
export type { CUevent, CUstream } from './generated/cuda/index.js';
export type { Handle } from './generated/runtime/handle.js';
export { StatusError } from './generated/runtime/library.js';
