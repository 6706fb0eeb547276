/** Halos and transposes, beside the same in C on MPI with packing by hand. */
import { mpiPeers, PEERS, type PeerName } from '../compare/peers.js';
import { median, pathOf, TUTTI } from '../running.js';
import { inTurns, row, type Report } from './turns.js';

const PASSES = 8;
const SETUPS = {
  threads: [[], ['--mode', 'threads']],
  shm: [[], ['--mode', 'processes']],
  tcp: [
    ['env', 'TUTTI_SHARED_HEAP=0'],
    ['--mode', 'processes'],
  ],
} as const;

/** Which part of a program's passes a row gives the time of. */
const PARTS = {
  'a pass': ({ ms }: Report): number => median(ms.slice(1)),
  'the first pass': ({ ms }: Report): number => ms[0],
  'all passes': ({ ms }: Report): number => ms.reduce((sum, one) => sum + one),
};

interface Program {
  readonly script: 'halo' | 'transpose';
  readonly side: number;
  /** How many times longer its step is taken to be than that of the smallest halo. It makes so many fewer. */
  readonly weight: number;
  /** The kind of program, and the parts that are reported. */
  readonly kinds: Readonly<Record<string, readonly (keyof typeof PARTS)[]>>;
  readonly isOverTcp?: boolean;
}

const PROGRAMS: readonly Program[] = [
  { script: 'halo', side: 16, weight: 1, kinds: { grid: ['a pass', 'the first pass'], messages: ['all passes'] } },
  { script: 'halo', side: 64, weight: 10, kinds: { grid: ['a pass'] } },
  { script: 'halo', side: 16, weight: 2, kinds: { grid: ['a pass'] }, isOverTcp: true },
  { script: 'halo', side: 64, weight: 10, kinds: { grid: ['a pass'] }, isOverTcp: true },
  { script: 'transpose', side: 512, weight: 10, kinds: { copyTo: ['a pass'] } },
  { script: 'transpose', side: 4096, weight: 1000, kinds: { copyTo: ['a pass'] } },
];

/** `steps` is how many a pass of the smallest halo has. */
export async function compareGrids(ranks: number, rounds: number, steps: number): Promise<object[]> {
  const rows: object[] = [];
  for (const { script, side, weight, kinds, isOverTcp } of PROGRAMS) {
    const isHalo = script === 'halo';
    // The transpose in C needs blocks of one size.
    const [length, passSteps] = [isHalo ? side : side - (side % ranks), Math.ceil(steps / weight)];
    const numbers = [length, passSteps, PASSES].map(String);
    const setups: (keyof typeof SETUPS)[] = isOverTcp ? ['tcp'] : ['threads', 'shm'];
    const peers: PeerName[] = isOverTcp ? ['openmpi-tcp'] : mpiPeers(ranks);
    const own = Object.keys(kinds).flatMap((kind) => setups.map((setup) => ({ kind, setup })));
    const commands = own.map(({ kind, setup }) => {
      const [prefix, flags] = SETUPS[setup];
      const launch = ['run', '-n', String(ranks), '--backend', 'wasm-cpu', ...flags];
      return [...prefix, ...TUTTI, ...launch, pathOf(`dist/programs/${script}.js`), kind, ...numbers];
    });
    const others = peers.map((peer) => [...PEERS[peer](String(ranks), 'mpi_grid'), script, ...numbers]);
    const reports = await inTurns([...commands, ...others], rounds);
    own.forEach(({ kind, setup }, i) => {
      for (const part of kinds[kind]) {
        const times = reports.map((all) => median(all.map(PARTS[part])));
        const fastest = Math.min(...times.slice(own.length));
        const peer = peers[times.indexOf(fastest, own.length) - own.length];
        const name = `${script} of ${length}^${isHalo ? 3 : 2} by ${kind}, ${part} of ${passSteps} steps`;
        rows.push(row(name, setup, times[i], peer, fastest));
      }
    });
  }
  return rows;
}
