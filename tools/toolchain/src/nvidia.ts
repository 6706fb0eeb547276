import { PINS, type Packages } from './pins.js';

/** The compiler of the GPU's kernels, and the assembler that checks them. */
export const NVIDIA_TOOLS = {
  // The Clang that comes with conda-forge's Emscripten has the NVPTX target, which that of emsdk lacks.
  clang: { packages: PINS.emscripten.packages, otherwise: 'leave the committed PTX as it is' },
  ptxas: { packages: ['cuda-nvcc-tools=13.0.88'], alone: true, otherwise: 'leave the committed PTX as it is' },
} as const satisfies Record<string, Packages>;
