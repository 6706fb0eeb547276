/** Whole programs: a mix of calls beside the same in C on MPI, and solvers beside their plain single-threaded loops. */
import { mpiPeers, PEERS } from '../compare/peers.js';
import { median, pathOf, rounded, runAlone, TUTTI } from '../running.js';

const SOLVERS = ['conjugate gradient', 'stencil', 'PageRank'];
const SETUPS = { threads: ['--backend', 'wasm-cpu'], ucx: ['--mode', 'processes', '--backend', 'ucx'] };
/** Sums over ranks round differently from a single loop's. */
const TOLERANCE = 1e-6;

/** What each program prints: a number that depends on all its work, and the time of each pass. */
interface Report {
  readonly result: number;
  readonly ms: readonly number[];
}

/** Runs the commands in turns, checks that all get the same result, and gives each one's reports. */
async function inTurns(commands: readonly string[][], rounds: number): Promise<Report[][]> {
  const reports = commands.map((): Report[] => []);
  for (let round = 0; round < rounds; round++) {
    for (const [i, command] of commands.entries()) {
      const report = JSON.parse(/\{"result".*\}/.exec(await runAlone(command))![0]) as Report;
      reports[i].push(report);
      const { result } = reports[0][0];
      if (!(Math.abs(report.result / result - 1) < TOLERANCE))
        throw new Error(`${command.join(' ')} gave ${report.result}, but ${commands[0].join(' ')} gave ${result}.`);
    }
  }
  return reports;
}

function row(program: string, on: string, tuttiMs: number, against: string, otherMs: number): object {
  return {
    program,
    on,
    tuttiMs: rounded(tuttiMs),
    against,
    otherMs: rounded(otherMs),
    speedUp: rounded(otherMs / tuttiMs),
  };
}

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
