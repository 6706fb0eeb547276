import { execFile } from 'node:child_process';
import { readFileSync } from 'node:fs';
import { devNull } from 'node:os';
import { join } from 'node:path';
import { promisify } from 'node:util';
import { NVIDIA_TOOLS, prefixOf } from '@tutti/toolchain';
import { expect, test } from 'vitest';
import { beside } from './gpu/worlds.js';
import { testWith } from '../../../tools/conformance/harness/needs.js';

const PTX = beside('../kernels/fold.ptx', import.meta.url);
const kernels = readFileSync(PTX, 'utf8').split('.entry ').slice(1);
const ptxas = join(prefixOf(NVIDIA_TOOLS.ptxas), 'bin/ptxas');

testWith('ptxas').concurrent.each([75, 80, 86, 89, 90])(
  'ptxas takes every kernel for sm_%i, with no spill',
  async (capability) => {
    const { stderr } = await promisify(execFile)(ptxas, [
      `-arch=sm_${capability}`,
      '-Werror',
      '-v',
      PTX,
      '-o',
      devNull,
    ]);
    expect(stderr.match(/\d+ bytes stack frame.*/g)).toEqual(
      kernels.map(() => '0 bytes stack frame, 0 bytes spill stores, 0 bytes spill loads'),
    );
  },
);

test('every fold loads and stores 16 bytes at a time', () => {
  const wide = (kind) => new RegExp(`${kind}\\.global\\.(v4\\.b32|v2\\.b64)`);
  const narrow = kernels.filter((text) => !wide('ld').test(text) || !wide('st').test(text));
  expect(narrow.map((text) => text.split('(')[0])).toEqual(['write_table']);
});
