/** Irregular access: arrays across ranks and `shuffle` beside C on MPI, a group-by, and ten times the indices. */
import { mpiPeers, PEERS, type PeerName } from '../compare/peers.js';
import { median, pathOf, rounded, runAlone, TUTTI } from '../running.js';

const SETUPS = {
  threads: { mode: 'threads', sharesHeap: true },
  shm: { mode: 'processes', sharesHeap: true },
  tcp: { mode: 'processes', sharesHeap: false },
};
type Setup = keyof typeof SETUPS;

/** `check` depends on the whole result. */
interface Report {
  readonly kernel: string;
  readonly size: number;
  readonly ms: number;
  readonly check: number;
}

const recordsIn = <T>(output: string): T[] => (output.match(/\{".*\}/g) ?? []).map((line) => JSON.parse(line) as T);

async function runTutti<T>(setup: Setup, ranks: number, script: string, ...args: number[]): Promise<T[]> {
  const { mode, sharesHeap } = SETUPS[setup];
  const command = [...TUTTI, 'run', '-n', String(ranks), '--mode', mode, '--backend', 'wasm-cpu'];
  const variables = { TUTTI_SHARED_HEAP: sharesHeap ? '1' : '0' };
  return recordsIn(await runAlone([...command, pathOf(`dist/irregular/${script}.js`), ...args.map(String)], variables));
}

function row(kernel: string, size: number, on: string, tuttiMs: number, against: string, otherMs: number): object {
  const speedUp = rounded(otherMs / tuttiMs);
  return { kernel, size, on, tuttiMs: rounded(tuttiMs), against, otherMs: rounded(otherMs), speedUp };
}

async function besideMpi(ranks: number, rounds: number, indices: number): Promise<object[]> {
  const setups = Object.keys(SETUPS) as Setup[];
  const peersOf = (setup: Setup): PeerName[] => (setup === 'tcp' ? ['openmpi-tcp'] : mpiPeers(ranks));
  const reports = new Map([...setups, ...setups.flatMap(peersOf)].map((name) => [name, [] as Report[][]]));
  const resultOf = (all: Report[]): string =>
    all.map(({ kernel, size, check }) => `${kernel} ${size}: ${check}`).join(', ');
  let first: Report[] | undefined;
  for (let round = 0; round < rounds; round++) {
    for (const [name, ofRounds] of reports) {
      const all =
        name in SETUPS
          ? await runTutti<Report>(name as Setup, ranks, 'rank', indices)
          : recordsIn<Report>(
              await runAlone([...PEERS[name as PeerName](String(ranks), 'mpi_irregular'), String(indices)]),
            );
      first ??= all;
      if (resultOf(all) !== resultOf(first))
        throw new Error(`${name} gave ${resultOf(all)}, but ${setups[0]} gave ${resultOf(first)}.`);
      ofRounds.push(all);
    }
  }
  return first!.flatMap(({ kernel, size }, at) => {
    const timeOf = (name: Setup | PeerName): number => median(reports.get(name)!.map((all) => all[at].ms));
    return setups.map((setup) => {
      const [fastest] = peersOf(setup).sort((a, b) => timeOf(a) - timeOf(b));
      return row(kernel, size, setup, timeOf(setup), fastest, timeOf(fastest));
    });
  });
}

async function groupBy(ranks: number, rounds: number, rows: number): Promise<object> {
  const [{ times }] = await runTutti<{ times: number[][] }>('threads', ranks, 'group-by', rows, rounds);
  const [one, all] = [0, 1].map((side) => median(times.map((round) => round[side])));
  return row('Arrow group-by', rows, 'threads', all, 'one rank', one);
}

async function tenTimes(setup: Setup, ranks: number, indices: number): Promise<object> {
  const [{ sizes }] = await runTutti<{ sizes: { ms: number; mib: number }[] }>(setup, ranks, 'growth', indices);
  const [few, many] = sizes;
  return {
    kernel: 'ten times the indices',
    size: 10 * indices,
    on: setup,
    tuttiMs: rounded(many.ms),
    against: 'a tenth of them',
    otherMs: rounded(few.ms),
    ratio: rounded(many.ms / few.ms),
    extraMiB: `${rounded(few.mib)}, then ${rounded(many.mib)}`,
  };
}

/**
 * `indices` is how many each rank has, and must be a multiple of 100. The tables and the rows grow in proportion to it.
 */
export async function compareIrregular(ranks: number, rounds: number, indices: number): Promise<object[]> {
  if (indices * ranks > 2 ** 31) throw new Error('--indices times --ranks must not pass 2^31.');
  return [
    ...(await besideMpi(ranks, rounds, indices)),
    await groupBy(ranks, rounds, (indices / 10) * 4),
    await tenTimes('threads', ranks, indices),
    await tenTimes('tcp', ranks, indices),
  ];
}
