/** Whole programs: a mix of calls beside the same in C on MPI, and solvers beside their plain single-threaded loops. */
import { mpiPeers, PEERS } from '../compare/peers.js';
import { median, pathOf, TUTTI } from '../running.js';
import { inTurns, row, type Report } from './turns.js';

const SOLVERS = ['conjugate gradient', 'stencil', 'PageRank'];
const SETUPS = { threads: ['--backend', 'wasm-cpu'], ucx: ['--mode', 'processes', '--backend', 'ucx'] };

export async function comparePrograms(ranks: number, rounds: number): Promise<object[]> {
  const setups = Object.keys(SETUPS) as (keyof typeof SETUPS)[];
  const run = (setup: keyof typeof SETUPS, script: string, argument: string): string[] => [
    ...TUTTI,
    ...['run', '-n', String(ranks), ...SETUPS[setup]],
    ...[pathOf(`dist/programs/${script}.js`), argument],
  ];
  const rows: object[] = [];

  const mixes = setups.flatMap((setup) => ['alloc', 'plain'].map((buffers) => [setup, buffers] as const));
  const peers = mpiPeers(ranks);
  const mixed = await inTurns(
    [
      ...mixes.map(([setup, buffers]) => run(setup, 'mix', buffers)),
      ...peers.map((peer) => PEERS[peer](String(ranks), 'mpi_mix')),
    ],
    rounds,
  );
  const parts = {
    'mix, 2,000 calls': ({ ms }: Report) => median(ms.slice(1)),
    'mix, its first 2,000': ({ ms }: Report) => ms[0],
  };
  for (const [program, timeOf] of Object.entries(parts)) {
    const times = mixed.map((reports) => median(reports.map(timeOf)));
    const fastest = Math.min(...times.slice(mixes.length));
    const peer = peers[times.indexOf(fastest, mixes.length) - mixes.length];
    mixes.forEach((mix, i) => rows.push(row(program, mix.join('-'), times[i], peer, fastest)));
  }

  for (const solver of SOLVERS) {
    const alone = [process.execPath, pathOf('dist/programs/solver.js'), solver, 'alone'];
    const reports = await inTurns([alone, ...setups.map((setup) => run(setup, 'solver', solver))], rounds);
    const [plain, ...times] = reports.map((all) => median(all.map(({ ms }) => ms[0])));
    setups.forEach((setup, i) => rows.push(row(solver, setup, times[i], 'one thread', plain)));
  }
  return rows;
}
