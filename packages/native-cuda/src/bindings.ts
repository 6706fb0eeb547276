/** `@tutti/native-cuda/bindings`: the C APIs of the CUDA driver and of NCCL, one to one. */
export * from './generated/cuda/index.js';
export * from './generated/nccl/index.js';
export type { CUevent, CUstream } from './generated/cuda/index.js';
export { StatusError, type Handle } from '@tutti/native-runtime';
