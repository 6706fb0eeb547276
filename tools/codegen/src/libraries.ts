/** The libraries that are bound, where their pinned headers are, and which package gets each. */
import { join } from 'node:path';
import { install, LIBRARIES as PINNED } from '@tutti/toolchain';
import { cuda } from './annotations/cuda.js';
import type { Annotations } from './annotations/language.js';
import { nccl } from './annotations/nccl.js';
import { ucp } from './annotations/ucp.js';
import type { Source } from './header/model.js';

export interface Library {
  readonly annotations: Annotations;
  readonly packageFolder: string;
  /** Returns how to compile the header. If `include` is given, that folder is used instead of the pinned one. */
  source(include: string | undefined): Source;
}

const pinned = (name: keyof typeof PINNED, folder = 'include'): string => join(install(name, PINNED[name]), folder);
const cudaHeaders = (): string => pinned('cuda', 'targets/x86_64-linux/include');
/** nccl.h includes CUDA's headers for narrow floats, which it does not use, and which need a whole toolkit. */
const WITHOUT_NARROW_FLOATS = ['-D__CUDA_FP16_H__', '-D__CUDA_BF16_H__', '-D__CUDA_FP8_H__'];

export const LIBRARIES = {
  nccl: {
    annotations: nccl,
    packageFolder: 'packages/native-cuda',
    source: (include = pinned('nccl')) => ({
      header: 'nccl.h',
      flags: [`-I${include}`, `-I${cudaHeaders()}`, '-DNCCL_OS_LINUX', ...WITHOUT_NARROW_FLOATS],
    }),
  },
  cuda: {
    annotations: cuda,
    packageFolder: 'packages/native-cuda',
    source: (include = cudaHeaders()) => ({ header: 'cuda.h', flags: [`-I${include}`] }),
  },
  ucp: {
    annotations: ucp,
    packageFolder: 'packages/ucx',
    source: (include = pinned('ucx')) => ({ header: 'ucp/api/ucp.h', flags: [`-I${include}`] }),
  },
} satisfies Record<string, Library>;

export type LibraryName = keyof typeof LIBRARIES;
