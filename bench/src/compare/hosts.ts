/** Tutti beside Open MPI and Gloo on two hosts, which are network namespaces. Neither of those encrypts. */
import { randomUUID } from 'node:crypto';
import { median, pathOf, rounded, runAlone, TUTTI, TWO_HOSTS } from '../running.js';
import { timesIn, type Request } from './compare.js';
import { compile, PEERS, python } from './peers.js';

export const LINKS = {
  /** No limit is set, so only the processors limit this link. */
  bare: {},
  lan: { RATE: '10gbit', DELAY_US: '100' },
  zones: { RATE: '2500mbit', DELAY_US: '1000' },
  gigabit: { RATE: '1gbit' },
} satisfies Record<string, Record<string, string>>;

export interface LinkRequest extends Request {
  readonly link: keyof typeof LINKS | undefined;
  readonly buffers: string;
}

/** The configurations of Tutti that are timed. The first is what a user gets by default. */
const CONFIGURATIONS = {
  tls: ['TUTTI_BACKEND=wasm-cpu'],
  clear: ['TUTTI_BACKEND=wasm-cpu', 'TUTTI_NETWORK=trusted'],
  ucx: ['TUTTI_BACKEND=ucx', 'TUTTI_NETWORK=trusted'],
};
const VARIABLES = {
  UCX_TLS: 'tcp',
  UCX_NET_DEVICES: 'eth0',
  GLOO_SOCKET_IFNAME: 'eth0',
  OMPI_MCA_btl_tcp_if_include: 'eth0',
};

type Commands = Record<string, readonly string[]>;

const tuttiCommands = (...command: string[]): Commands =>
  Object.fromEntries(
    Object.entries(CONFIGURATIONS).map(([name, variables]) => [name, ['env', ...variables, ...TWO_HOSTS, ...command]]),
  );

function mpirun(peer: 'openmpi' | 'openmpi-ucx', each: number, source: string, work: readonly string[]): string[] {
  const [program, ...flags] = PEERS[peer](String(2 * each), source);
  const hosts = [
    '--host',
    `192.0.2.1:${each},192.0.2.2:${each}`,
    '--bind-to',
    'none',
    '-x',
    'UCX_TLS',
    '-x',
    'UCX_NET_DEVICES',
  ];
  return [
    ...TWO_HOSTS,
    'mpi',
    program,
    ...hosts,
    ...(peer === 'openmpi' ? ['--mca', 'pml', 'ob1'] : []),
    ...flags,
    ...work,
  ];
}

const mpiCommands = (source: string, work: readonly string[]): Commands => ({
  openmpi: mpirun('openmpi', 1, source, work),
  'openmpi-ucx': mpirun('openmpi-ucx', 1, source, work),
});

/**
 * Runs the commands in turns. Each row has every command's time in microseconds, and the speed-up of each of Tutti's
 * over the fastest peer.
 */
async function race(
  own: Commands,
  peers: Commands,
  variables: Record<string, string>,
  sizes: readonly number[],
  rounds: number,
): Promise<object[]> {
  const runners = Object.entries({ ...own, ...peers }).map(([name, command]) => ({
    name,
    command,
    all: [] as number[][],
  }));
  const env = { ...VARIABLES, TUTTI_TOKEN: randomUUID(), ...variables };
  for (let round = 0; round < rounds; round++)
    for (const { command, all } of runners) all.push(timesIn(await runAlone(command, env)));
  return sizes.map((bytes, at) => {
    const times = runners.map(({ name, all }) => [name, median(all.map((one) => one[at]))] as const);
    const fastest = Math.min(...times.filter(([name]) => name in peers).map(([, us]) => us));
    const speedUps = times
      .filter(([name]) => name in own)
      .map(([name, us]) => [`${name} speed-up`, fastest / us] as const);
    return { bytes, ...Object.fromEntries([...times, ...speedUps].map(([name, value]) => [name, rounded(value)])) };
  });
}

function linkOf(name: keyof typeof LINKS): Record<string, string> {
  return { ...LINKS[name], PINNED: '1', DELAY: compile('delay', 'delay') };
}

/** One rank on each host, with a core of its own. */
export function compareLink({
  link = 'bare',
  buffers,
  collective,
  sizes,
  pattern,
  rounds,
}: LinkRequest): Promise<object[]> {
  const work = [collective, sizes.join(','), pattern];
  const own = tuttiCommands('each', process.execPath, pathOf('dist/compare/rank.js'), buffers, ...work);
  return race(own, mpiCommands('mpi_bench', work), linkOf(link), sizes, rounds);
}

/** The training step of peers/mpi_step.c, whose eight layers have 16 MiB of gradients. */
export function compareStep({ link = 'gigabit', buffers, rounds }: LinkRequest): Promise<object[]> {
  const own = tuttiCommands('each', process.execPath, pathOf('dist/compare/step.js'), buffers);
  const library = compile('mpi_step', 'openmpi/mpi_step.so', 'openmpi', '-shared', '-fPIC');
  const gloo = [...TWO_HOSTS, 'each', python(), pathOf('peers/gloo_step.py'), library];
  return race(own, { ...mpiCommands('mpi_step', []), gloo }, linkOf(link), [2 ** 24], rounds);
}

/** Four ranks on each host, and all eight on the machine's cores. */
export function compareHosts({ buffers, collective, sizes, pattern, rounds }: LinkRequest): Promise<object[]> {
  const work = [collective, sizes.join(','), pattern];
  const own = tuttiCommands('tutti', ...TUTTI, '-n', '4', pathOf('dist/compare/rank.js'), buffers, ...work);
  const variables = {
    // UCX's other kinds of shared memory would reach across the namespaces.
    UCX_TLS: 'sysv,tcp',
    // The ranks outnumber the cores, which the two hosts' own counts do not show.
    OMPI_MCA_mpi_yield_when_idle: '1',
  };
  return race(own, { openmpi: mpirun('openmpi', 4, 'mpi_bench', work) }, variables, sizes, rounds);
}
