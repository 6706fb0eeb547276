/** The libraries that Tutti is compared with. Each is installed from conda-forge on first use. */
import { execFileSync } from 'node:child_process';
import { mkdirSync } from 'node:fs';
import { dirname, join } from 'node:path';
import { install, PINS, provide } from '@tutti/toolchain';
import { pathOf } from '../running.js';

const built = new Map<string, { bin: string; program: string }>();

function mpi(name: 'openmpi' | 'mpich'): { bin: string; program: string } {
  if (!built.has(name)) {
    const [prefix, program] = [install(name, PINS[name]), pathOf(`build/${name}_bench`)];
    const flags = [`-I${prefix}/include`, `-L${prefix}/lib`, `-Wl,-rpath,${prefix}/lib`, '-lmpi'];
    mkdirSync(dirname(program), { recursive: true });
    execFileSync('cc', ['-O2', pathOf('peers/mpi_bench.c'), ...flags, '-o', program]);
    built.set(name, { bin: join(prefix, 'bin'), program });
  }
  return built.get(name)!;
}

function openMpi(ranks: string, ...settings: string[]): string[] {
  const { bin, program } = mpi('openmpi');
  return [
    join(bin, 'mpirun'),
    '--oversubscribe',
    '-n',
    ranks,
    ...settings.flatMap((one) => ['--mca', ...one.split('=')]),
    program,
  ];
}

/** Each gives the command that takes a collective and a list of sizes. */
export const PEERS = {
  openmpi: (ranks) => openMpi(ranks),
  'openmpi-ucx': (ranks) => openMpi(ranks, 'pml=ucx', 'pml_ucx_tls=any', 'pml_ucx_devices=any'),
  'openmpi-tcp': (ranks) => openMpi(ranks, 'pml=ob1', 'btl=tcp,self', 'coll=^ucc,sm,han,xhc'),
  mpich: (ranks) => [
    join(mpi('mpich').bin, 'mpiexec'),
    '-launcher',
    'fork',
    '-bind-to',
    'core',
    '-n',
    ranks,
    mpi('mpich').program,
  ],
  gloo: (ranks) => [join(dirname(provide('torch').program), 'python'), pathOf('peers/gloo_bench.py'), ranks],
} satisfies Record<string, (ranks: string) => string[]>;

export type PeerName = keyof typeof PEERS;

/** Where ranks outnumber cores, these spin for whole time slices, and beating them would say nothing. */
export const NEED_A_CORE_EACH: readonly PeerName[] = ['openmpi-ucx', 'mpich'];
