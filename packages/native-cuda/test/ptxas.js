import { execFile } from 'node:child_process';
import { readFileSync } from 'node:fs';
import { devNull } from 'node:os';
import { join } from 'node:path';
import { promisify } from 'node:util';
import { NVIDIA_TOOLS, prefixOf } from '@tutti/toolchain';
import { expect } from 'vitest';
import { beside } from './gpu/worlds.js';
import { testWith } from '../../../tools/conformance/harness/needs.js';

const PTX = beside('../kernels/fold.ptx', import.meta.url);
const PTXAS = join(prefixOf(NVIDIA_TOOLS.ptxas), 'bin/ptxas');
const NO_SPILL = '0 bytes stack frame, 0 bytes spill stores, 0 bytes spill loads';

/** The text of each kernel. */
export const kernels = readFileSync(PTX, 'utf8').split('.entry ').slice(1);

export function ptxasTests(capabilities) {
  testWith('ptxas').each(capabilities)('ptxas takes every kernel for sm_%i, with no spill', async (capability) => {
    const { stderr } = await promisify(execFile)(PTXAS, [
      `-arch=sm_${capability}`,
      '-Werror',
      '-v',
      PTX,
      '-o',
      devNull,
    ]);
    expect(stderr.match(/\d+ bytes stack frame.*/g)).toEqual(kernels.map(() => NO_SPILL));
  });
}
