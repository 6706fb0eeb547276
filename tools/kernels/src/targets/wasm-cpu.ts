/** The reductions as WebAssembly SIMD. */
import { execFileSync } from 'node:child_process';
import { dirname, join } from 'node:path';
import { provide } from '@tutti/toolchain';
import { KERNELS_ROOT, type Target } from '../target.js';

const COMPILE =
  '-std=c++20 -O3 -Wall -Wextra -Werror -msimd128 -matomics -mbulk-memory -ffp-contract=off -fno-exceptions -fno-rtti';
const LINK = `--no-entry --import-memory --strip-all -z stack-size=0 --max-memory=${65_535 * 65_536}`;
/** A module imports either shared or unshared memory, never both. */
const VARIANTS = { 'shared.wasm': ['--shared-memory'], 'unshared.wasm': [] };

const emscripten = provide('emscripten');

function run(program: string, args: string[]): string {
  return execFileSync(program, args, { cwd: KERNELS_ROOT, env: emscripten.env, encoding: 'utf8' });
}

function build(folder: string): string[] {
  const llvm = run(join(dirname(emscripten.program), 'em-config'), ['LLVM_ROOT']).trim();
  const object = join(folder, 'kernels.o');
  run(emscripten.program, [...COMPILE.split(' '), '-Iinclude', '-c', 'wasm/exports.cpp', '-o', object]);
  // Threads share the memory and the heap owns all of it, so a kernel has nowhere to keep a stack or constants.
  const state = run(join(llvm, 'llvm-nm'), [object]).match(/^.* [^TtWw] (?!__indirect_function_table)\S+$/gm);
  if (state)
    throw new Error(`The kernels must use no stack, static data or import, but refer to:\n${state.join('\n')}`);
  for (const [name, flags] of Object.entries(VARIANTS)) {
    run(join(llvm, 'wasm-ld'), [...LINK.split(' '), ...flags, object, '-o', join(folder, name)]);
  }
  return Object.keys(VARIANTS);
}

export default { output: 'packages/wasm-cpu/kernels', build } satisfies Target;
