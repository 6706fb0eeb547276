export interface Packages {
  /** conda-forge package specs. They also name the cache folder, so a changed pin installs afresh. */
  readonly packages: readonly string[];
  /** Leaves out what they depend on. */
  readonly alone?: boolean;
  /** How to do without conda. */
  readonly otherwise: string;
}

/** A native tool that the build or the tests need. */
export interface Pin extends Packages {
  /** The program whose presence shows that the tool is there. */
  readonly program: string;
  /** What `program --version` must print for a copy on PATH to serve. */
  readonly version: RegExp;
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

/** The libraries whose headers the bindings are generated from, and the older ones that the tests try too. */
export const LIBRARIES = {
  ucx: { packages: ['ucx=1.22.0'], otherwise: 'install UCX 1.13 or later' },
  nccl: { packages: ['nccl=2.32.3.1'], alone: true, otherwise: "pass NCCL's headers to the generator" },
  'older nccl': { packages: ['nccl=2.27.3.1'], alone: true, otherwise: 'install NCCL 2.27' },
  cuda: {
    packages: ['cuda-cudart-dev_linux-64=13.0.96', 'cuda-driver-dev_linux-64=13.0.96', 'cuda-crt-dev_linux-64=13.0.88'],
    alone: true,
    otherwise: "pass the CUDA toolkit's headers to the generator",
  },
} as const satisfies Record<string, Packages>;
