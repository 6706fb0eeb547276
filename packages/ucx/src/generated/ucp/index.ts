// Generated from ucp/api/ucp.h by `npm run codegen`. Do not edit.
import { openLibrary, type LibraryBase } from '@tutti/native-runtime';
import { nativePackage } from '../package.js';
import { table } from './table.js';
import type { UcpFunctions } from './types.js';

export * from './constants.js';
export type * from './types.js';

export type Ucp = UcpFunctions & LibraryBase<keyof UcpFunctions, never>;

/** Opens UCX at a path, or by a name that the system's loader finds. Throws `ERR_NO_BACKEND`. */
export function loadUcp(path: string): Ucp {
  return openLibrary(nativePackage, table, path) as Ucp;
}
