/** An allreduce across two hosts, which are network namespaces: in two levels, by the flat schedule, and on Open MPI. */
import { randomUUID } from 'node:crypto';
import { median, pathOf, rounded, runAlone, TUTTI } from '../running.js';
import { timesIn, type Request } from './compare.js';
import { PEERS } from './peers.js';

const RANKS_EACH = 4;
const TWO_HOSTS = pathOf('peers/two-hosts.sh');

export async function compareHosts({ pattern, sizes, rounds }: Request): Promise<object[]> {
  const work = ['allreduce', sizes.join(','), pattern];
  const tutti = (backend: string, ...forced: string[]): string[] => [
    ...[TWO_HOSTS, 'tutti', ...TUTTI, '-n', String(RANKS_EACH), '--backend', backend],
    ...[pathOf('dist/compare/rank.js'), 'alloc', ...work, ...forced],
  ];
  const [mpirun, ...flags] = PEERS.openmpi(String(2 * RANKS_EACH), 'mpi_bench');
  const hosts = ['--host', `192.0.2.1:${RANKS_EACH},192.0.2.2:${RANKS_EACH}`, '--bind-to', 'none'];
  const runners = {
    tls: tutti('wasm-cpu'),
    'tls, flat': tutti('wasm-cpu', 'rs-ag'),
    ucx: tutti('ucx'),
    'ucx, flat': tutti('ucx', 'rs-ag'),
    openmpi: [TWO_HOSTS, 'mpi', mpirun, ...hosts, ...flags, ...work],
  };
  const variables = {
    TUTTI_TOKEN: randomUUID(),
    // UCX's other kinds of shared memory would reach across the namespaces.
    UCX_TLS: 'sysv,tcp',
    OMPI_MCA_pml: 'ob1',
    OMPI_MCA_btl_tcp_if_include: 'eth0',
    // The ranks outnumber the cores, which the two hosts' own counts do not show.
    OMPI_MCA_mpi_yield_when_idle: '1',
  };
  const times = Object.entries(runners).map(([name, command]) => ({ name, command, all: [] as number[][] }));
  for (let round = 0; round < rounds; round++)
    for (const { command, all } of times) all.push(timesIn(await runAlone(command, variables)));
  return sizes.map((bytes, at) => ({
    bytes,
    ...Object.fromEntries(times.map(({ name, all }) => [name, rounded(median(all.map((one) => one[at])))])),
  }));
}
