/** A native tool that the build or the tests need. */
export interface Pin {
  /** conda-forge package specs. They also name the cache folder, so a changed pin installs afresh. */
  readonly packages: readonly string[];
  /** The program whose presence shows that the tool is there. */
  readonly program: string;
  /** What `program --version` must print for a copy on PATH to serve. */
  readonly version: RegExp;
  /** How to get the tool without conda. */
  readonly otherwise: string;
}

export const PINS = {
  emscripten: {
    packages: ['emscripten=4.0.9'],
    program: 'em++',
    version: /\b4\.0\.9\b/,
    otherwise: 'activate emsdk 4.0.9',
  },
  'clang-format': {
    packages: ['clang-format=21.1.8'],
    program: 'clang-format',
    version: /version 21\./,
    otherwise: 'put clang-format 21 on PATH',
  },
  openmpi: {
    packages: ['openmpi=5.0'],
    program: 'mpirun',
    version: /Open MPI\) [45]\./,
    otherwise: "put Open MPI's mpirun on PATH",
  },
  mpich: {
    packages: ['mpich=5.0'],
    program: 'mpiexec.hydra',
    version: /HYDRA/,
    otherwise: "put MPICH's mpiexec.hydra on PATH",
  },
  torch: {
    packages: ['pytorch-cpu=2', 'numpy', 'python=3.12'],
    program: 'torchrun',
    version: /torchrun/,
    otherwise: "put PyTorch's torchrun on PATH",
  },
} as const satisfies Record<string, Pin>;
