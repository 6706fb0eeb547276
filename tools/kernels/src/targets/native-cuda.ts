/** The reductions as PTX, which the driver compiles for whatever GPU it finds. */
import { execFileSync } from 'node:child_process';
import { join } from 'node:path';
import { install, NVIDIA_TOOLS } from '@tutti/toolchain';
import { KERNELS_ROOT, type Target } from '../target.js';

/** A driver refuses PTX newer than itself, and nvcc writes only its own version. Clang writes 7.0, that of CUDA 11.0. */
const TARGET = '--no-default-config --target=nvptx64-nvidia-cuda -march=sm_70 --cuda-feature=+ptx70';
const COMPILE =
  '-std=c++20 -O3 -Wall -Wextra -Werror -ffreestanding -ffp-contract=off -fno-strict-aliasing -fno-unroll-loops ' +
  '-fno-exceptions -fno-rtti -fno-verbose-asm -Iinclude -S cuda/entries.cpp';

function build(folder: string): string[] {
  const clang = join(install('Clang', NVIDIA_TOOLS.clang), 'bin', 'clang++');
  execFileSync(clang, [...`${TARGET} ${COMPILE} -o`.split(' '), join(folder, 'fold.ptx')], { cwd: KERNELS_ROOT });
  return ['fold.ptx'];
}

export default { output: 'packages/native-cuda/kernels', build } satisfies Target;
