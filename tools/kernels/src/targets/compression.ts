/** The compressors' loops as WebAssembly SIMD, in a TypeScript file so that no bundler or loader has to find them. */
import { execFileSync } from 'node:child_process';
import { readFileSync, writeFileSync } from 'node:fs';
import { dirname, join } from 'node:path';
import { provide } from '@tutti/toolchain';
import { KERNELS_ROOT, type Target } from '../target.js';

const COMPILE = '-std=c++20 -O2 -Wall -Wextra -Werror -msimd128 -mbulk-memory -ffp-contract=off -fno-exceptions';
const LINK = '--no-entry --import-memory --strip-all --stack-first -z stack-size=1024 --export=__heap_base';

function build(folder: string): string[] {
  const { program, env } = provide('emscripten');
  const run = (file: string, ...args: string[]): string =>
    execFileSync(file, args, { cwd: KERNELS_ROOT, env, encoding: 'utf8' }).trim();
  const [object, module] = [join(folder, 'kernels.o'), join(folder, 'kernels.wasm')];
  run(program, ...COMPILE.split(' '), '-Iinclude', '-c', 'compression/exports.cpp', '-o', object);
  run(join(run(join(dirname(program), 'em-config'), 'LLVM_ROOT'), 'wasm-ld'), ...LINK.split(' '), object, '-o', module);
  const lines = [
    '// Generated from tools/kernels/compression by `npm run kernels`. Do not edit.',
    'export const MODULE_BASE64: string =',
    `  '${readFileSync(module).toString('base64')}';`,
  ];
  writeFileSync(join(folder, 'module.ts'), `${lines.join('\n')}\n`);
  return ['module.ts'];
}

export default { output: 'packages/compression/src/generated', build } satisfies Target;
