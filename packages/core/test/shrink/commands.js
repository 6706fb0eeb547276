// Test doubles of `tutti run --max-restarts` commands, one on each host. The real launcher's rules decide whom they replace.
import { Restarts } from '../../../cli/dist/run/restarts.js';
import { platform } from '../../dist/node-platform.js';
import { simulateEndpoints } from './endpoints.js';
import { TIMEOUT } from './faults.js';
import { simulateRendezvous } from './rendezvous.js';

/** The simulator's ranks are processes, of which each host has this many to start. */
export const PER_HOST = 12;
export const hostOf = (id) => Math.floor(id / PER_HOST);

export class Commands {
  /** By the simulator's rank. */
  processes = new Map();

  /** `main(process)` is the ranks' program. With `isListed`, joiners know every host's address, and otherwise only the first. */
  constructor(sim, random, isListed, main) {
    Object.assign(this, { sim, random, main });
    const own = () => this.processes.get(sim.current);
    const pick = (open, known) =>
      random.pick(open.filter((id) => isListed || hostOf(id) === 0 || known.includes(String(id))));
    const endpoints = {
      ...simulateEndpoints(sim, pick, 2 * TIMEOUT),
      provenanceOf: () => own().provenance,
      tellLauncher: (news) => sim.isDead(sim.current) || own().tell(news),
    };
    platform.elastic = async () => endpoints;
    platform.joinProcesses = simulateRendezvous(sim, (id) => this.processes.get(id), TIMEOUT / 5);
  }

  get living() {
    return [...this.processes.values()].filter(({ id }) => !this.sim.isDead(id));
  }

  /** Without `nodes`, it is a command with `--join`. `key` stands for its command line. */
  start({ host, ranks, nodes, key, job = key, maxRestarts = PER_HOST - ranks }) {
    const { sim, random } = this;
    const restarts = new Restarts({ ranks, nodes }, maxRestarts);
    const [command, records, running] = [`command ${host}`, new Map(), new Map()];
    let [next, isStopping] = [host * PER_HOST, false];

    const exited = (rank, exit) => {
      running.delete(rank);
      if (restarts.wasDismissed(rank)) return;
      const verdict = restarts.ended(rank, exit, isStopping);
      if (verdict?.env !== undefined && hostOf(next) === host) spawn(rank);
      const unwanted = restarts.dismiss();
      isStopping ||= verdict === undefined && exit.code !== 0;
      for (const other of isStopping ? running.keys() : unwanted)
        if (running.has(other)) sim.kill(running.get(other), sim.now);
    };
    const spawn = (rank) => {
      const [id, size] = [next++, ranks * (nodes?.count ?? 1)];
      const slot = nodes && { key, rank, size, part: nodes.index, command, mayOverlap: false };
      const provenance = {
        origin: { name: `${command} ${rank}`, slot },
        record: records.get(rank),
        store: (record) => sim.isDead(id) || records.set(rank, record),
      };
      const process = { id, rank, size, job, provenance, joins: nodes === undefined };
      process.tell = (news) => {
        process.hasBeenRejoining ||= news === 'rejoining';
        restarts.heard(rank, news);
      };
      this.processes.set(id, process);
      running.set(rank, id);
      sim.onDeath(id, () =>
        sim.at(sim.now + 1, undefined, () => exited(rank, process.exit ?? { code: null, signal: 'SIGKILL' })),
      );
      sim.at(sim.now + (TIMEOUT / 2) * random.unit(), id, () =>
        this.main(process)
          .then(
            () => (process.exit = { code: 0 }),
            (error) => (process.exit = { code: 1, uncaught: String(error.stack), errorCode: error.code }),
          )
          .then(() => sim.kill(id, sim.now)),
      );
    };
    for (let i = 0; i < ranks; i++) spawn((nodes?.index ?? 0) * ranks + i);
  }
}
