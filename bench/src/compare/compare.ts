/** Tutti and its peers take turns. A time is the median over rounds, and a speed-up the fastest peer's over Tutti's. */
import { availableParallelism } from 'node:os';
import { median, pathOf, rounded, runAlone, TUTTI } from '../running.js';
import { NEED_A_CORE_EACH, PEERS, type PeerName } from './peers.js';

const MPI: readonly PeerName[] = ['openmpi', 'openmpi-ucx', 'mpich'];

export const COMPARISONS = {
  'threads-alloc': { mode: 'threads', backend: 'wasm-cpu', buffers: 'alloc', peers: MPI },
  'threads-plain': { mode: 'threads', backend: 'wasm-cpu', buffers: 'plain', peers: MPI },
  'ucx-alloc': { mode: 'processes', backend: 'ucx', buffers: 'alloc', peers: MPI },
  'ucx-plain': { mode: 'processes', backend: 'ucx', buffers: 'plain', peers: MPI },
  tcp: {
    mode: 'processes',
    backend: 'wasm-cpu',
    buffers: 'plain',
    peers: ['openmpi-tcp', 'gloo'] as readonly PeerName[],
  },
};
export const COLLECTIVES = ['allreduce', 'broadcast', 'allgather', 'reducescatter', 'alltoall'];

export interface Request {
  readonly collective: string;
  readonly sizes: readonly number[];
  readonly ranks: number;
  readonly rounds: number;
}

/** The other fields are each library's time in microseconds. */
export type Row = { bytes: number; speedUp: number } & Record<string, number>;

export async function compare(
  name: keyof typeof COMPARISONS,
  { collective, sizes, ranks, rounds }: Request,
): Promise<Row[]> {
  const { mode, backend, buffers, peers } = COMPARISONS[name];
  const rivals = peers.filter((peer) => ranks <= availableParallelism() || !NEED_A_CORE_EACH.includes(peer));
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
    ...rivals.map((peer) => ({ name: peer, command: PEERS[peer](String(ranks)) })),
  ];
  const times = runners.map((): number[][] => []);
  for (let round = 0; round < rounds; round++) {
    for (const [i, { command }] of runners.entries()) {
      const lines = (await runAlone([...command, collective, sizes.join(',')])).match(/\{"collective".*\}/g) ?? [];
      times[i].push(lines.map((line) => (JSON.parse(line) as { us: number }).us));
    }
  }
  return sizes.map((bytes, at) => {
    const us = times.map((all) => median(all.map((one) => one[at])));
    const named = Object.fromEntries(runners.map((runner, i) => [runner.name, rounded(us[i])]));
    return { bytes, ...named, speedUp: rounded(Math.min(...us.slice(1)) / us[0]) };
  });
}
