// Seeded schedules in which launchers replace ranks that start with `join: auto`. Usage: replacements.js KIND FIRST_SEED COUNT.
import { elastic } from '../../dist/exports.js';
import { platform } from '../../dist/node-platform.js';
import { Commands, hostOf, PER_HOST } from './commands.js';
import { before, generator, TIMEOUT } from './faults.js';
import { Simulator } from './simulator.js';

const [STEP, STEPS, JOIN_TIMEOUT, LIMIT] = [TIMEOUT / 2, 16, 25 * TIMEOUT, 400 * TIMEOUT];
const HOSTS = 4;
const MOMENTS = ['join', 'ping', 'invite', 'values', 'proposal', 'decision', 'admitted', 'error'];

/** One job's history. Its state is the list of its steps, each named by the processes that took it. */
class History {
  /** The newest state that some rank has seen committed by all. */
  committed = [];
  results = new Set();
  problem = undefined;
  warnings = 0;
  rollbacks = 0;

  constructor(living) {
    this.living = living;
  }

  commit(state) {
    const fork = state.findIndex((step, i) => step !== (this.committed[i] ?? step));
    if (fork < 0 && state.length <= this.committed.length) return;
    if (fork >= 0) {
      const holders = this.living().filter(({ held }) => held?.[fork] === this.committed[fork]);
      if (holders.length > 0) this.problem ??= 'two worlds, or a commit discarded that a living rank holds';
      if (++this.rollbacks > this.warnings) this.problem ??= 'the job went back in silence';
    }
    this.committed = state;
  }
}

function programOf(sim, historyOf) {
  return async (process) => {
    const history = historyOf(process.job);
    let state = [];
    const options = {
      backend: sim.backend,
      join: process.joins || 'auto',
      timeoutMs: TIMEOUT,
      joinTimeoutMs: JOIN_TIMEOUT,
    };
    await elastic({ ...options, save: () => state, restore: (saved) => (state = saved) }, async (comm, commit) => {
      process.held = state;
      process.runs = (process.runs ?? 0) + 1;
      while (state.length < STEPS) {
        const members = await comm.allGatherObject([process.id, process.job]);
        if (members.some(([, job]) => job !== process.job)) history.problem ??= 'two jobs merged';
        state = [...state, `${state.length}: ${members.map(([id]) => id).join(' ')}`];
        await commit();
        history.commit((process.held = state));
        await new Promise((resolve) => setTimeout(resolve, STEP));
      }
    });
    history.results.add(String(state));
  };
}

/** The hosts for which `isFar` holds cannot reach the rest. */
function partition(sim, isFar, from, length, random) {
  const noticedAt = length > 2 * TIMEOUT && random.unit() < 0.5 ? from + 2 * TIMEOUT * random.unit() : undefined;
  sim.cut((a, b) => isFar(hostOf(a)) !== isFar(hostOf(b)), from, from + length, noticedAt);
}

const someOf = (list, random) => list.filter(() => random.unit() < 0.5);
const killAll = (sim, processes, random) =>
  processes.forEach(({ id }) => sim.kill(id, sim.now + random.pick([0, 0, STEP]) * random.unit(), random.below(4)));

/** Each returns whether the job must finish. `later` calls back at some time after every command has come. */
const ARRANGE = {
  /** Neither side may have a majority. The link comes back in time, so nothing may be lost. */
  partition(sim, { hosts, later, random }) {
    const far = random.below(hosts);
    later(() => partition(sim, (host) => host === far, sim.now, (1 + 9 * random.unit()) * TIMEOUT, random));
    return true;
  },
  deaths(sim, { commands, later, random }) {
    later(() => killAll(sim, commands.living, random));
    return true;
  },
  /** The ranks that started the job are cut off from those that were added, and are killed or give up. */
  split(sim, { commands, nodes, later, random }) {
    later(() => {
      partition(sim, (host) => host >= nodes, sim.now, random.pick([Infinity, 40 * TIMEOUT * random.unit()]), random);
      const victims = () => commands.living.filter(({ id }) => hostOf(id) < nodes);
      if (random.unit() < 0.7)
        sim.at(sim.now + 5 * TIMEOUT * random.unit(), undefined, () => killAll(sim, victims(), random));
    });
    return false;
  },
  /** Another command line may also come while a slot is empty. The same one is then a replacement. */
  'second job'(sim, { commands, nodes, ranks, later, random }) {
    const key = random.pick(['a', 'b']);
    later(() => {
      if (key === 'b') killAll(sim, commands.living.slice(1, 1 + random.below(4)), random);
      for (let index = 0; index < nodes; index++)
        commands.start({ host: nodes + index, ranks, nodes: { count: nodes, index }, key, job: 'second' });
    });
    return true;
  },
  /** A second job comes while the first, cut in half, is trying to start again at the same address. */
  'second start'(sim, { commands, ranks, later, random }) {
    later(() => partition(sim, (host) => host === 1, sim.now, 15 * TIMEOUT, random));
    const spec = { host: 2, ranks, nodes: { count: 2, index: 1 }, key: 'b', job: 'second' };
    sim.at((5 + 5 * random.unit()) * TIMEOUT, undefined, () => commands.start(spec));
    return true;
  },
  /** A host is cut off with the state. The others all die just as they have admitted a replacement, which has none. */
  orphans(sim, { commands, later, random }) {
    const near = () => commands.living.filter(({ id, held }) => hostOf(id) < 2 && held !== undefined);
    later(() => {
      partition(sim, (host) => host === 2, sim.now, random.pick([Infinity, 20 * TIMEOUT]), random);
      sim.at(sim.now + 3 * TIMEOUT, undefined, () => killAll(sim, near().slice(-1), random));
      before(sim, 'admitted', 0, () => near().forEach(({ id }) => sim.kill(id, sim.now, 8 + random.below(8))));
    });
    return false;
  },
  chaos(sim, { commands, hosts, later, random }) {
    const length = () => random.pick([Infinity, 5 * TIMEOUT * random.unit(), 40 * TIMEOUT * random.unit()]);
    const faults = [
      () => killAll(sim, someOf(commands.living, random), random),
      (host) =>
        killAll(
          sim,
          commands.living.filter(({ id }) => hostOf(id) === host),
          random,
        ),
      (host) =>
        killAll(
          sim,
          commands.living.filter(({ id }) => hostOf(id) !== host),
          random,
        ),
      (host) => partition(sim, (other) => other === host, sim.now, length(), random),
      () => someOf(commands.living, random).forEach(({ id }) => sim.hang(id, sim.now, sim.now + length())),
    ];
    const strike = () => random.pick(faults)(random.below(hosts));
    for (let count = 2 + random.below(3); count > 0; count--) {
      if (random.unit() < 0.4) before(sim, random.pick(MOMENTS), random.below(12), strike);
      else sim.at(12 * TIMEOUT * random.unit(), undefined, strike);
    }
    later(strike);
    return false;
  },
};

async function play(kind, seed) {
  const random = generator(seed);
  const slowest = TIMEOUT * random.pick([0.02, 0.05]);
  const sim = new Simulator(HOSTS * PER_HOST, () => slowest * random.unit());
  const histories = new Map();
  const historyOf = (job) => histories.get(job) ?? histories.set(job, new History(() => commands.living)).get(job);
  const commands = new Commands(sim, random, random.unit() < 0.5, programOf(sim, historyOf));
  platform.warn = (message) =>
    message.startsWith('elastic:') && historyOf(commands.processes.get(sim.current).job).warnings++;

  const [nodes, ranks] = [{ 'second start': 2, orphans: 3 }[kind] ?? 1 + random.below(2), 1 + random.below(2)];
  const mayAdd = !['second job', 'second start', 'orphans'].includes(kind);
  const added = mayAdd ? Math.max(random.below(3), Number(kind === 'split' || nodes === 1)) : 0;
  for (let index = 0; index < nodes; index++)
    commands.start({ host: index, ranks, nodes: { count: nodes, index }, key: 'a' });
  for (let host = nodes; host < nodes + added; host++) {
    const spec = { host, ranks: 1 + random.below(3), job: 'a' };
    sim.at(2 * TIMEOUT * random.unit(), undefined, () => commands.start(spec));
  }
  const later = (act) => sim.at((3 + 2 * random.unit()) * TIMEOUT, undefined, act);
  const mustFinish = ARRANGE[kind](sim, { commands, nodes, ranks, hosts: nodes + added, later, random });
  sim.at(LIMIT - 2, undefined, () => {
    // A process that is dead, or hung for good, never gets here.
    for (const process of commands.living) sim.at(LIMIT - 1, process.id, () => (process.hangs = true));
  });
  await sim.run(LIMIT);
  const processes = [...commands.processes.values()];
  return { problem: judge(kind, [...histories.values()], processes, mustFinish), processes, history: historyOf('a') };
}

function judge(kind, histories, processes, mustFinish) {
  const [{ results, rollbacks }] = histories;
  const allowed = [
    'ERR_NO_QUORUM',
    'ERR_RENDEZVOUS',
    ...(mustFinish ? [] : ['ERR_TIMEOUT', 'ERR_PEER_LOST', 'ERR_ABORTED']),
  ];
  if (processes.some(({ hangs }) => hangs)) return 'a hang';
  if (histories.some((history) => history.results.size > 1)) return 'the job finished twice';
  if (mustFinish && results.size === 0) return 'the job did not finish';
  if (mustFinish && kind !== 'deaths' && rollbacks > 0) return 'a commit was lost';
  const odd = processes.find(({ exit }) => exit?.code === 1 && !allowed.includes(exit.errorCode));
  return histories.find(({ problem }) => problem)?.problem ?? odd?.exit.uncaught;
}

const [kind, firstSeed, count] = process.argv.slice(2);
const [problems, seen] = [[], { finished: 0, replaced: 0, returned: 0, restarted: 0, refused: 0 }];
for (let seed = Number(firstSeed); seed < Number(firstSeed) + Number(count); seed++) {
  const { problem, processes, history } = await play(kind, seed);
  const ends = processes.map(
    ({ id, runs, exit }) => `${id}: ${runs} runs, ${exit?.uncaught?.split('\n')[0] ?? exit?.code}`,
  );
  if (problem !== undefined) problems.push({ seed, problem, ends });
  if (history.results.size > 0) seen.finished++;
  if (processes.some(({ provenance, runs }) => provenance.record !== undefined && runs > 0)) seen.replaced++;
  if (processes.some(({ hasBeenRejoining, exit }) => hasBeenRejoining && exit?.code === 0)) seen.returned++;
  if (history.rollbacks > 0) seen.restarted++;
  if (processes.some(({ exit }) => exit?.code === 1)) seen.refused++;
}
console.log(JSON.stringify({ problems: problems.slice(0, 3), count: problems.length, seen }));
