/** The reductions as WebAssembly SIMD, and the protocol of ranks that share a heap. */
import { execFileSync } from 'node:child_process';
import { basename, dirname, join } from 'node:path';
import { provide } from '@tutti/toolchain';
import { KERNELS_ROOT, type Target } from '../target.js';

const COMPILE =
  '-std=c++20 -O3 -Wall -Wextra -Werror -msimd128 -matomics -mbulk-memory -ffp-contract=off -fno-exceptions -fno-rtti';
const LINK = `--no-entry --import-memory --strip-all -z stack-size=0 --max-memory=${65_535 * 65_536}`;
/** The protocol's loops mostly go round twice. */
const SMALL_LOOPS = ['-fno-unroll-loops', '-fno-vectorize'];
const FOLDS = 'wasm/exports.cpp';
const PROTOCOL = ['collectives', 'messages', 'seats'].map((name) => `wasm/protocol/${name}.cpp`);
/** A module imports either shared or unshared memory, never both. */
const VARIANTS = {
  'shared.wasm': { flags: ['--shared-memory'], sources: [FOLDS, ...PROTOCOL] },
  'unshared.wasm': { flags: [], sources: [FOLDS] },
};

const emscripten = provide('emscripten');

function run(program: string, args: string[]): string {
  return execFileSync(program, args, { cwd: KERNELS_ROOT, env: emscripten.env, encoding: 'utf8' });
}

function build(folder: string): string[] {
  const llvm = run(join(dirname(emscripten.program), 'em-config'), ['LLVM_ROOT']).trim();
  const objectOf = (source: string): string => join(folder, `${basename(source)}.o`);
  for (const source of [FOLDS, ...PROTOCOL]) {
    run(emscripten.program, [
      ...COMPILE.split(' '),
      ...(source === FOLDS ? [] : SMALL_LOOPS),
      '-Iinclude',
      '-c',
      source,
      '-o',
      objectOf(source),
    ]);
    // Threads share the memory and the heap owns all of it, so there is nowhere to keep a stack or constants. Of what is
    // undefined, the linker accepts only the functions that are declared as imports.
    const symbols = run(join(llvm, 'llvm-nm'), [objectOf(source)]);
    const state = symbols.match(/^.* ([^TtWwU] \S+|U __stack_pointer)$/gm);
    if (state) throw new Error(`${source} must use no stack or static data, but refers to:\n${state.join('\n')}`);
  }
  for (const [name, { flags, sources }] of Object.entries(VARIANTS)) {
    run(join(llvm, 'wasm-ld'), [...LINK.split(' '), ...flags, ...sources.map(objectOf), '-o', join(folder, name)]);
  }
  return Object.keys(VARIANTS);
}

export default { output: 'packages/wasm-cpu/kernels', build } satisfies Target;
