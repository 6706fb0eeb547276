// Generated from nccl.h by `npm run codegen`. Do not edit.
import { openLibrary, type LibraryBase } from '@tutti/native-runtime';
import { nativePackage } from '../package.js';
import { table } from './table.js';
import type { NcclFunctions } from './types.js';

export * from './constants.js';
export type * from './types.js';

export type Nccl = NcclFunctions & LibraryBase<keyof NcclFunctions, never>;

/** Opens NCCL at a path, or by a name that the system's loader finds. Throws `ERR_NO_BACKEND`. */
export function loadNccl(path: string): Nccl {
  return openLibrary(nativePackage, table, path) as Nccl;
}
