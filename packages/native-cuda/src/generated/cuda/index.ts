// Generated from cuda.h by `npm run codegen`. Do not edit.
import { openLibrary, type LibraryBase } from '@tutti/native-runtime';
import { nativePackage } from '../package.js';
import { table } from './table.js';
import type { CudaFunctions } from './types.js';

export * from './constants.js';
export type * from './types.js';

export type Cuda = CudaFunctions & LibraryBase<keyof CudaFunctions, 'CUcontext' | 'CUevent' | 'CUstream'>;

/** Opens the CUDA driver at a path, or by a name that the system's loader finds. Throws `ERR_NO_BACKEND`. */
export function loadCuda(path: string): Cuda {
  return openLibrary(nativePackage, table, path) as Cuda;
}
