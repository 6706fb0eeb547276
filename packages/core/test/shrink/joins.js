// Seeded schedules of joins that race with faults, under `elastic`. Usage: joins.js KIND FIRST_SEED COUNT.
import { elastic } from '../../dist/exports.js';
import { platform } from '../../dist/node-platform.js';
import { localBootstraps } from '../../dist/membership/bootstrap.js';
import { simulateEndpoints } from './endpoints.js';
import { before, FAULTS, generator, TIMEOUT } from './faults.js';
import { Simulator } from './simulator.js';

const [STEP, END, JOIN_TIMEOUT] = [TIMEOUT / 2, 8 * TIMEOUT, 100 * TIMEOUT];
const MOMENTS = [
  'join',
  'ping',
  'invite',
  'value',
  'values',
  'proposal',
  'proposal',
  'decision',
  'decision',
  'admitted',
];

const ARRANGE = {
  /** However many joiners end or stall before they are in, even a lone member goes on. */
  joiners(sim, members, joiners, random) {
    const sick = joiners.slice(0, 1 + random.below(joiners.length));
    for (const rank of sick) {
      const earlier = sim.onMessage;
      let [left, isStruck] = [random.below(5), false];
      // Its fifth message is its last before it is admitted, and does not get through.
      sim.onMessage = (from, type) => {
        earlier?.(from, type);
        if (from !== rank || isStruck || left-- > 0) return;
        isStruck = true;
        if (random.unit() < 0.5) return sim.kill(rank, sim.now, 0);
        sim.cut((a, b) => a === rank || b === rank, sim.now, Infinity);
      };
    }
    return [...members, ...joiners.slice(sick.length)];
  },
  /** The sick ranks, members or joiners, are fewer than the healthy members. */
  minority(sim, members, joiners, random, strike) {
    const all = [...members, ...joiners].sort(() => random.unit() - 0.5);
    const sick = all.slice(0, (members.length - 1) >> 1);
    for (const rank of sick) strike(random.pick(['death', 'silence', 'partition']), () => [rank]);
    return members.filter((rank) => !sick.includes(rank));
  },
  /** A member is cut off from the others with the joiners, just as it decides to admit them. */
  split(sim, members, joiners, random) {
    // Where the network heals, that side has slept until long after the others have gone on.
    const until = random.pick([Infinity, (70 + 20 * random.unit()) * TIMEOUT]);
    before(sim, 'decision', 0, (decider) => {
      const side = [decider, ...joiners];
      sim.cut((a, b) => side.includes(a) !== side.includes(b), sim.now, until);
      for (const rank of until < Infinity ? side : []) sim.hang(rank, sim.now + TIMEOUT / 2, until + random.unit());
      for (const rank of members) if (random.unit() < 0.2) sim.kill(rank, sim.now + 3 * TIMEOUT * random.unit(), 3);
    });
    // A decision needs every proposal, so the others must not have had them all.
    before(sim, 'proposal', 0, (first) => sim.cut((a, b) => a === first && members.includes(b), sim.now, until));
    return [];
  },
  chaos(sim, members, joiners, random, strike) {
    const some = (sender) => [...Array(sim.size).keys()].filter((rank) => rank === sender || random.unit() < 0.3);
    for (let count = 1 + random.below(3); count > 0; count--) strike(random.pick(Object.keys(FAULTS)), some);
    return [];
  },
};

function arrange(kind, random) {
  const first = { joiners: 1, minority: 3, split: 3, chaos: 1 }[kind] + random.below(3);
  const ranks = [...Array(first + 1 + random.below(kind === 'split' ? 5 : 3)).keys()];
  const slowest = TIMEOUT * random.pick(kind === 'chaos' ? [0.01, 0.1, 0.4] : [0.001, 0.02, 0.1]);
  const sim = new Simulator(ranks.length, () => slowest * random.unit());
  const [endpoints, bootstraps] = [simulateEndpoints(sim, random.pick, 3 * TIMEOUT), localBootstraps(first)];
  platform.elastic = async () => endpoints;
  platform.joinProcesses = async () => bootstraps[sim.current];
  const strike = (fault, ranksOf) =>
    before(sim, random.pick(MOMENTS), random.pick([0, 0, 1, random.below(8)]), (sender) =>
      FAULTS[fault](sim, ranksOf(sender), () => sim.now + random.pick([0, 0, slowest * random.unit()]), random),
    );
  const healthy = ARRANGE[kind](sim, ranks.slice(0, first), ranks.slice(first), random, strike);
  const spread = kind === 'split' ? 0 : random.pick([0, TIMEOUT]);
  return { sim, healthy, first, starts: ranks.map((rank) => (rank < first ? 0 : 1 + spread * random.unit())) };
}

/** The state is the list of who took part in the steps, so two worlds end with different ones. */
function run(sim, rank, isJoiner, record) {
  let history = [];
  const options = { backend: sim.backend, join: isJoiner, timeoutMs: TIMEOUT, joinTimeoutMs: JOIN_TIMEOUT };
  elastic({ ...options, save: () => history, restore: (saved) => (history = saved) }, async (comm, commit) => {
    record.sizes.push(comm.size);
    let steps = 0;
    while (history.at(-1) !== 'end') {
      const all = await comm.allGather(Int32Array.of(steps++ > 2 && sim.now > END ? ~rank : rank));
      const ranks = String(all.map((one) => (one < 0 ? ~one : one)));
      if (all.length !== new Set(all).size || ranks.split(',')[comm.rank] !== String(rank))
        throw new Error('a wrong result');
      if (ranks !== history.at(-1)) history.push(ranks);
      if (all.some((one) => one < 0)) history.push('end');
      await commit();
      await new Promise((resolve) => setTimeout(resolve, STEP));
    }
    return history.join(' > ');
  })
    .then(
      (history) => Object.assign(record, { outcome: 'finished', history }),
      (error) => Object.assign(record, { outcome: error.code ?? String(error.stack), message: error.message }),
    )
    .then(() => sim.kill(rank, sim.now));
}

function judge(records, healthy) {
  if (new Set(records.flatMap(({ history }) => history ?? [])).size > 1) return 'two worlds';
  for (const { outcome, isGone, sizes } of records) {
    if (outcome === undefined && !isGone) return 'a hang';
    const allowed = [undefined, 'finished', 'ERR_NO_QUORUM', sizes.length === 0 && 'ERR_RENDEZVOUS'];
    if (healthy.length === 0) allowed.push('ERR_TIMEOUT', 'ERR_PEER_LOST', 'ERR_ABORTED');
    if (!allowed.includes(outcome)) return outcome;
  }
  return healthy.some((rank) => records[rank].outcome !== 'finished') ? 'a healthy rank did not finish' : undefined;
}

async function play(kind, seed) {
  const { sim, healthy, first, starts } = arrange(kind, generator(seed));
  const records = starts.map(() => ({ sizes: [], isGone: true }));
  records.forEach((record, rank) => {
    sim.at(starts[rank], rank, () => run(sim, rank, rank >= first, record));
    // A rank that is dead, or hung for good, never gets here.
    sim.at(9 * JOIN_TIMEOUT, rank, () => (record.isGone = false));
  });
  await sim.run(10 * JOIN_TIMEOUT);
  return { problem: judge(records, healthy), records, healthy, first };
}

const [kind, firstSeed, count] = process.argv.slice(2);
const [problems, seen] = [[], { admitted: 0, lost: 0, refused: 0 }];
for (let seed = Number(firstSeed); seed < Number(firstSeed) + Number(count); seed++) {
  const { problem, records, healthy, first } = await play(kind, seed);
  if (problem !== undefined) problems.push({ seed, problem, first, healthy, records });
  if (records.slice(first).some(({ outcome }) => outcome === 'finished')) seen.admitted++;
  if (records.some(({ outcome }) => outcome !== 'finished')) seen.lost++;
  if (records.some(({ outcome }) => outcome === 'ERR_NO_QUORUM')) seen.refused++;
}
console.log(JSON.stringify({ problems: problems.slice(0, 3), count: problems.length, seen }));
