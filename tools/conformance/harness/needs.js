// Skips the tests whose tools cannot be had. `npm test` names those tools in its last lines. Under CI nothing is skipped.
import { join } from 'node:path';
import { lacks, LIBRARIES, prefixOf, RELEASE_NEEDS } from '@tutti/toolchain';
import { expect, test } from 'vitest';
import { currentTest } from './current-test.js';

export const SHM = ['compiler'];
export const UCX = ['compiler', 'ucx'];
export const CUDA_DOUBLE = ['compiler', 'cuda', 'nccl'];

/** Asking for a tool fetches it, so only the files of `npm run test:release` may ask for the tools that are kept for it. */
function isLacking(tools) {
  const misplaced = tools.find((tool) => RELEASE_NEEDS.includes(tool));
  if (misplaced !== undefined && !expect.getState().testPath.endsWith('.release.test.ts'))
    throw new Error(`A test that needs ${misplaced} belongs in a file named *.release.test.ts.`);
  return lacks(...tools);
}

export const testWith = (...tools) => test.skipIf(isLacking(tools));

/** The same from within a test, where only some of its cases need the tools. */
export function requires(...tools) {
  if (isLacking(tools)) currentTest().skip(`it needs ${tools.join(', ')}`);
}

/** The variable that selects one of the toolchain's versions of UCX. */
export const ucxVersion = (name) => ({ TUTTI_UCX_LIBRARY: join(prefixOf(LIBRARIES[name]), 'lib/libucp.so.0') });
