/** Irregular access: arrays across ranks and `shuffle` beside C on MPI, a group-by, and ten times the indices. */
import { mpiPeers, PEERS, type PeerName } from '../compare/peers.js';
import { median, pathOf, rounded, runAlone, TUTTI } from '../running.js';

const PLACES = {
  threads: { mode: 'threads', sharesHeap: true },
  shm: { mode: 'processes', sharesHeap: true },
  tcp: { mode: 'processes', sharesHeap: false },
};
type Place = keyof typeof PLACES;

/** `check` depends on the whole result. */
interface Report {
  readonly kernel: string;
  readonly size: number;
  readonly ms: number;
  readonly check: number;
}

const recordsIn = <T>(output: string): T[] => (output.match(/\{".*\}/g) ?? []).map((line) => JSON.parse(line) as T);

async function runTutti<T>(place: Place, ranks: number, script: string, ...args: number[]): Promise<T[]> {
  const { mode, sharesHeap } = PLACES[place];
  const command = [...TUTTI, 'run', '-n', String(ranks), '--mode', mode, '--backend', 'wasm-cpu'];
  const variables = { TUTTI_SHARED_HEAP: sharesHeap ? '1' : '0' };
  return recordsIn(await runAlone([...command, pathOf(`dist/irregular/${script}.js`), ...args.map(String)], variables));
}

function row(kernel: string, size: number, on: string, tuttiMs: number, against: string, otherMs: number): object {
  const speedUp = rounded(otherMs / tuttiMs);
  return { kernel, size, on, tuttiMs: rounded(tuttiMs), against, otherMs: rounded(otherMs), speedUp };
}

async function besideMpi(ranks: number, rounds: number, indices: number): Promise<object[]> {
  const places = Object.keys(PLACES) as Place[];
  const peersOf = (place: Place): PeerName[] => (place === 'tcp' ? ['openmpi-tcp'] : mpiPeers(ranks));
  const reports = new Map([...places, ...places.flatMap(peersOf)].map((name) => [name, [] as Report[][]]));
  const resultOf = (all: Report[]): string =>
    all.map(({ kernel, size, check }) => `${kernel} ${size}: ${check}`).join(', ');
  let first: Report[] | undefined;
  for (let round = 0; round < rounds; round++) {
    for (const [name, ofRounds] of reports) {
      const all =
        name in PLACES
          ? await runTutti<Report>(name as Place, ranks, 'rank', indices)
          : recordsIn<Report>(
              await runAlone([...PEERS[name as PeerName](String(ranks), 'mpi_irregular'), String(indices)]),
            );
      first ??= all;
      if (resultOf(all) !== resultOf(first))
        throw new Error(`${name} gave ${resultOf(all)}, but ${places[0]} gave ${resultOf(first)}.`);
      ofRounds.push(all);
    }
  }
  return first!.flatMap(({ kernel, size }, at) => {
    const timeOf = (name: Place | PeerName): number => median(reports.get(name)!.map((all) => all[at].ms));
    return places.map((place) => {
      const [fastest] = peersOf(place).sort((a, b) => timeOf(a) - timeOf(b));
      return row(kernel, size, place, timeOf(place), fastest, timeOf(fastest));
    });
  });
}

async function groupBy(ranks: number, rounds: number, rows: number): Promise<object> {
  const [{ times }] = await runTutti<{ times: number[][] }>('threads', ranks, 'group-by', rows, rounds);
  const [one, all] = [0, 1].map((side) => median(times.map((round) => round[side])));
  return row('Arrow group-by', rows, 'threads', all, 'one rank', one);
}

async function tenTimes(place: Place, ranks: number, indices: number): Promise<object> {
  const [{ sizes }] = await runTutti<{ sizes: { ms: number; mib: number }[] }>(place, ranks, 'growth', indices);
  const [few, many] = sizes;
  return {
    kernel: 'ten times the indices',
    size: 10 * indices,
    on: place,
    tuttiMs: rounded(many.ms),
    against: 'a tenth of them',
    otherMs: rounded(few.ms),
    ratio: rounded(many.ms / few.ms),
    extraMiB: `${rounded(few.mib)}, then ${rounded(many.mib)}`,
  };
}

/** `indices` is a rank's, and a multiple of 100. The tables and the rows are in proportion to it. */
export async function compareIrregular(ranks: number, rounds: number, indices: number): Promise<object[]> {
  if (indices * ranks > 2 ** 31) throw new Error('--indices times --ranks must not pass 2^31.');
  return [
    ...(await besideMpi(ranks, rounds, indices)),
    await groupBy(ranks, rounds, (indices / 10) * 4),
    await tenTimes('threads', ranks, indices),
    await tenTimes('tcp', ranks, indices),
  ];
}
