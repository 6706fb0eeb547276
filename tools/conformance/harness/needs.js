// Skips the tests whose tools cannot be had. `npm test` names those tools in its last lines. Under CI nothing is skipped.
import { join } from 'node:path';
import { lacks, LIBRARIES, prefixOf } from '@tutti/toolchain';
import { test } from 'vitest';
import { currentTest } from './current-test.js';

export const SHM = ['compiler'];
export const UCX = ['compiler', 'ucx'];
export const CUDA_DOUBLE = ['compiler', 'cuda', 'nccl'];

export const testWith = (...tools) => test.skipIf(lacks(...tools));

/** The same from within a test, where only some of its cases need the tools. */
export function requires(...tools) {
  if (lacks(...tools)) currentTest().skip(`it needs ${tools.join(', ')}`);
}

/** The variable that selects one of the toolchain's versions of UCX. */
export const ucxVersion = (name) => ({ TUTTI_UCX_LIBRARY: join(prefixOf(LIBRARIES[name]), 'lib/libucp.so.0') });
