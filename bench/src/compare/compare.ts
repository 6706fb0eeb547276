/**
 * Runs Tutti and the other libraries in turns. A time is the median over the rounds, and a speed-up is the fastest
 * other library's time divided by Tutti's.
 */
import { median, pathOf, rounded, runAlone, TUTTI } from '../running.js';
import { mpiPeers, PEERS, type PeerName } from './peers.js';

const tcpPeers = (): PeerName[] => ['openmpi-tcp', 'gloo'];

export const COMPARISONS = {
  'threads-alloc': { mode: 'threads', backend: 'wasm-cpu', buffers: 'alloc', peers: mpiPeers },
  'threads-plain': { mode: 'threads', backend: 'wasm-cpu', buffers: 'plain', peers: mpiPeers },
  'shm-alloc': { mode: 'processes', backend: 'wasm-cpu', buffers: 'alloc', peers: mpiPeers },
  'shm-plain': { mode: 'processes', backend: 'wasm-cpu', buffers: 'plain', peers: mpiPeers },
  'ucx-alloc': { mode: 'processes', backend: 'ucx', buffers: 'alloc', peers: mpiPeers },
  'ucx-plain': { mode: 'processes', backend: 'ucx', buffers: 'plain', peers: mpiPeers },
  tcp: { mode: 'processes', backend: 'wasm-cpu', buffers: 'plain', peers: tcpPeers },
};
export const COLLECTIVES = [
  'allreduce',
  'broadcast',
  'allgather',
  'reducescatter',
  'alltoall',
  'sendrecv',
  'exchange',
  'scalar',
];
/** The patterns of calls, which peers/mpi_bench.c describes. */
export const PATTERNS = ['step', 'repeat'];

export interface Request {
  readonly collective: string;
  readonly pattern: string;
  readonly sizes: readonly number[];
  readonly ranks: number;
  readonly rounds: number;
}

/** The other fields are each library's time in microseconds. */
export type Row = { bytes: number; speedUp: number } & Record<string, number>;

/** The microseconds that a benchmark has printed, one for each size. */
export const timesIn = (output: string): number[] =>
  (output.match(/\{"collective".*\}/g) ?? []).map((line) => (JSON.parse(line) as { us: number }).us);

export async function compare(
  name: keyof typeof COMPARISONS,
  { collective, pattern, sizes, ranks, rounds }: Request,
): Promise<Row[]> {
  const { mode, backend, buffers, peers } = COMPARISONS[name];
  const variables = { TUTTI_SHARED_HEAP: name === 'tcp' ? '0' : '1' };
  const own = [
    ...TUTTI,
    'run',
    '-n',
    String(ranks),
    '--mode',
    mode,
    '--backend',
    backend,
    pathOf('dist/compare/rank.js'),
    buffers,
  ];
  const runners = [
    { name: 'tutti', command: own },
    ...peers(ranks).map((peer) => ({ name: peer, command: PEERS[peer](String(ranks), 'mpi_bench') })),
  ];
  const times = runners.map((): number[][] => []);
  for (let round = 0; round < rounds; round++) {
    for (const [i, { command }] of runners.entries()) {
      times[i].push(timesIn(await runAlone([...command, collective, sizes.join(','), pattern], variables)));
    }
  }
  return sizes.map((bytes, at) => {
    const us = times.map((all) => median(all.map((one) => one[at])));
    const named = Object.fromEntries(runners.map((runner, i) => [runner.name, rounded(us[i])]));
    return { bytes, ...named, speedUp: rounded(Math.min(...us.slice(1)) / us[0]) };
  });
}
