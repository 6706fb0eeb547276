// Seeded schedules of faults during `shrink`. Usage: schedules.js KIND FIRST_SEED COUNT. It prints what went wrong, as JSON.
import { initAll } from '../../dist/exports.js';
import { FAULTS, generator, TIMEOUT } from './faults.js';
import { Simulator } from './simulator.js';

/** A healthy majority is timely among itself. In chaos anything goes, and only safety is promised. */
function arrange(kind, random) {
  const size = 2 + random.below(7);
  const ranks = [...Array(size).keys()].sort(() => random.unit() - 0.5);
  const isChaos = kind === 'chaos';
  const sick = ranks.slice(
    0,
    isChaos ? 1 + random.below(size) : Math.max(random.below((size + 1) >> 1), size > 2 ? 1 : 0),
  );
  const slowest = TIMEOUT * random.pick(isChaos ? [0.01, 0.3, 1.5] : [0.001, 0.02, 0.1]);
  const sim = new Simulator(size, () => slowest * random.unit());
  const spread = TIMEOUT * random.pick(isChaos ? [0, 0.5, 2] : [0, 0.05, 0.5]);
  const starts = ranks.map(() => 1 + spread * random.unit());
  const at = () => random.pick([0, 0, 1, 2]) * TIMEOUT + random.unit() * (spread + 4 * slowest);
  const kinds = isChaos ? Object.keys(FAULTS) : kind === 'mixed' ? ['death', 'silence', 'partition'] : [kind];
  for (const left = [...sick]; left.length > 0;)
    FAULTS[random.pick(kinds)](sim, left.splice(0, 1 + random.below(left.length)), at, random);
  return { sim, starts, healthy: isChaos ? [] : ranks.filter((rank) => !sick.includes(rank)) };
}

/** As a user would: take steps, and shrink after each failure. The ranks stop together once the faults are over. */
function recover(sim, rank, world, record) {
  const comms = [world];
  const inTurn =
    (run, ms = 0) =>
    (value) =>
      sim.at(sim.now + ms, rank, () => run(value));
  const end = (outcome) => {
    record.outcome = outcome;
    for (const comm of comms) comm.close();
  };
  const step = (comm, members) =>
    comm.allGather(Int32Array.of(sim.now > 8 * TIMEOUT ? ~rank : rank)).then(
      inTurn((gathered) => {
        if (String(gathered.map((one) => (one < 0 ? ~one : one))) !== String(members)) end('a wrong result');
        else if (gathered.some((one) => one < 0)) end('finished');
        else step(comm, members);
      }, TIMEOUT / 2),
      inTurn(() => (comms.length > 12 ? end('tired') : shrink(comm, members))),
    );
  const shrink = (comm, members) =>
    comm.shrink().then(
      inTurn((next) => {
        comms.push(next);
        record.worlds.push(next.parentRanks.map((parent) => members[parent]));
        step(next, record.worlds.at(-1));
      }),
      inTurn(({ code }) => end(code)),
    );
  shrink(world, [...Array(sim.size).keys()]);
}

const contains = (a, b) => b.every((rank) => a.includes(rank));

function judge(records, healthy) {
  const worlds = records.flatMap((record) => record.worlds);
  if (worlds.some((a) => worlds.some((b) => !contains(a, b) && !contains(b, a)))) return 'two worlds';
  for (const { outcome, isGone } of records) {
    if (outcome === undefined && !isGone) return 'a hang';
    if (![undefined, 'finished', 'tired', 'ERR_NO_QUORUM'].includes(outcome)) return outcome;
  }
  if (healthy.some((rank) => records[rank].outcome !== 'finished')) return 'a healthy rank did not finish';
  if (!worlds.every((members) => contains(members, healthy))) return 'a healthy rank was left out';
  return undefined;
}

async function play(kind, seed) {
  const { sim, starts, healthy } = arrange(kind, generator(seed));
  const comms = await initAll(sim.size, { backend: sim.backend, timeoutMs: TIMEOUT });
  const records = comms.map(() => ({ worlds: [] }));
  comms.forEach((comm, rank) => {
    sim.at(starts[rank], rank, () => recover(sim, rank, comm, records[rank]));
    // A rank that is dead, or hung for good, never gets here.
    records[rank].isGone = true;
    sim.at(299 * TIMEOUT, rank, () => (records[rank].isGone = false));
  });
  await sim.run(300 * TIMEOUT);
  return { problem: judge(records, healthy), records, healthy };
}

const [kind, first, count] = process.argv.slice(2);
const [problems, seen] = [[], { smaller: 0, refused: 0, repeated: 0 }];
for (let seed = Number(first); seed < Number(first) + Number(count); seed++) {
  const { problem, records, healthy } = await play(kind, seed);
  if (problem !== undefined) problems.push({ seed, problem, healthy, records });
  if (records.some(({ worlds }) => worlds.at(-1)?.length < records.length)) seen.smaller++;
  if (records.some(({ outcome }) => outcome === 'ERR_NO_QUORUM')) seen.refused++;
  if (records.some(({ worlds }) => worlds.length > 1)) seen.repeated++;
}
console.log(JSON.stringify({ problems: problems.slice(0, 3), count: problems.length, seen }));
