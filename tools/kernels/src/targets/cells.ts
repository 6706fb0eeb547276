/** The kernels of distributed arrays, grids and `shuffle`. They are core's own, in a TypeScript file, so that every backend has them. */
import { execFileSync } from 'node:child_process';
import { readFileSync, writeFileSync } from 'node:fs';
import { dirname, join } from 'node:path';
import { provide } from '@tutti/toolchain';
import { KERNELS_ROOT, type Target } from '../target.js';

/** The loops wait for memory, so unrolling them would only make the module longer. */
const COMPILE =
  '-std=c++20 -O2 -Wall -Wextra -Werror -msimd128 -matomics -mbulk-memory -mnontrapping-fptoint -ffp-contract=off ' +
  '-fno-exceptions -fno-rtti -fno-unroll-loops -fno-vectorize -fno-strict-aliasing';
const LINK = `--no-entry --import-memory --strip-all --compress-relocations -z stack-size=0 --max-memory=${65_535 * 65_536}`;

function build(folder: string): string[] {
  const { program, env } = provide('emscripten');
  const run = (file: string, ...args: string[]): string =>
    execFileSync(file, args, { cwd: KERNELS_ROOT, env, encoding: 'utf8' }).trim();
  const llvm = run(join(dirname(program), 'em-config'), 'LLVM_ROOT');
  const [object, module] = [join(folder, 'cells.o'), join(folder, 'cells.wasm')];
  run(program, ...COMPILE.split(' '), '-Iinclude', '-c', 'cells/exports.cpp', '-o', object);
  // The module runs on a heap that owns all of its memory.
  const state = run(join(llvm, 'llvm-nm'), object).match(/^.* ([^TtWwU] \S+|U __stack_pointer)$/gm);
  if (state) throw new Error(`cells must use no stack or static data, but refers to:\n${state.join('\n')}`);
  const [unshared, shared] = [[], ['--shared-memory']].map((flags) => {
    run(join(llvm, 'wasm-ld'), ...LINK.split(' '), ...flags, object, '-o', module);
    return readFileSync(module);
  });
  const flagAt = unshared.findIndex((byte, at) => byte !== shared[at]);
  if (
    !Buffer.from(unshared)
      .fill(3, flagAt, flagAt + 1)
      .equals(shared)
  )
    throw new Error('the modules for shared and unshared memory differ in more than the flags of their import.');
  const lines = [
    '// Generated from tools/kernels/cells by `npm run kernels`. Do not edit.',
    '/** The module imports shared memory if this byte is 3. */',
    `export const MEMORY_FLAGS_AT: number = ${flagAt};`,
    'export const MODULE_BASE64: string =',
    `  '${unshared.toString('base64')}';`,
  ];
  writeFileSync(join(folder, 'module.ts'), `${lines.join('\n')}\n`);
  return ['module.ts'];
}

export default { output: 'packages/core/src/windows/generated', build } satisfies Target;
