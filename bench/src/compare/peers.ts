/** The libraries that Tutti is compared with. Each is installed from conda-forge on first use. */
import { execFileSync } from 'node:child_process';
import { mkdirSync } from 'node:fs';
import { availableParallelism } from 'node:os';
import { dirname, join } from 'node:path';
import { install, need, PINS, provide } from '@tutti/toolchain';
import { pathOf } from '../running.js';

const built = new Set<string>();

type Mpi = 'openmpi' | 'mpich';

/** Compiles one of the C programs in peers/, once, and returns its path. */
export function compile(source: string, output: string, library?: Mpi, ...more: string[]): string {
  const program = pathOf(`build/${output}`);
  if (built.has(program)) return program;
  const prefix = library && install(library, PINS[library]);
  const flags = prefix ? [`-I${prefix}/include`, `-L${prefix}/lib`, `-Wl,-rpath,${prefix}/lib`, '-lmpi'] : [];
  mkdirSync(dirname(program), { recursive: true });
  need('compiler');
  execFileSync('cc', ['-O2', pathOf(`peers/${source}.c`), ...flags, ...more, '-o', program]);
  built.add(program);
  return program;
}

function mpi(name: Mpi, source: string): { bin: string; program: string } {
  return { bin: join(install(name, PINS[name]), 'bin'), program: compile(source, `${name}/${source}`, name) };
}

/** A Python that has PyTorch. */
export const python = (): string => join(dirname(provide('torch').program), 'python');

function openMpi(...settings: string[]): (ranks: string, source: string) => string[] {
  return (ranks, source) => {
    const { bin, program } = mpi('openmpi', source);
    const flags = settings.flatMap((one) => ['--mca', ...one.split('=')]);
    return [join(bin, 'mpirun'), '--oversubscribe', '-n', ranks, ...flags, program];
  };
}

/** Each gives the command that runs one of the C programs. Gloo has only the counterpart of `mpi_bench`. */
export const PEERS = {
  openmpi: openMpi(),
  'openmpi-ucx': openMpi('pml=ucx', 'pml_ucx_tls=any', 'pml_ucx_devices=any'),
  'openmpi-tcp': openMpi('pml=ob1', 'btl=tcp,self', 'coll=^ucc,sm,han,xhc'),
  mpich(ranks, source): string[] {
    const { bin, program } = mpi('mpich', source);
    return [join(bin, 'mpiexec'), '-launcher', 'fork', '-bind-to', 'core', '-n', ranks, program];
  },
  gloo: (ranks) => [python(), pathOf('peers/gloo_bench.py'), ranks],
} satisfies Record<string, (ranks: string, source: string) => string[]>;

export type PeerName = keyof typeof PEERS;

/**
 * The MPI libraries to compare with. Where ranks outnumber cores, MPICH and Open MPI on UCX spin for whole time slices,
 * so beating them would say nothing.
 */
export function mpiPeers(ranks: number): PeerName[] {
  return ranks <= availableParallelism() ? ['openmpi', 'openmpi-ucx', 'mpich'] : ['openmpi'];
}
