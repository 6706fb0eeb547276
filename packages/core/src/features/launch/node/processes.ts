/** Ranks as child processes. */
import { randomUUID } from 'node:crypto';
import { randomToken } from '../../../transport/node/token.js';
import { variable } from '../../../variables.js';
import type { InitOptions } from '../../init/init.js';
import type { Job, JobSpec, Setup } from './job.js';
import { RankProcesses } from './rank-processes.js';
import { RunningRanks } from './running-ranks.js';

export function startProcesses(spec: JobSpec, flags: readonly string[], setup: Setup): Job {
  const { count, index } = spec.nodes ?? { count: 1, index: 0 };
  // Launchers on several hosts cannot make up the same token. The user's own file gets one that joining ranks can read too.
  const makesToken = count === 1 && spec.joins !== true && !/^\s*file:/i.test(spec.rendezvous ?? '');
  const processes = new RankProcesses(spec, flags, setup, {
    size: count * spec.ranks,
    token: variable('TUTTI_TOKEN') ?? (makesToken ? randomToken() : undefined),
    command: { id: randomUUID(), part: index, parts: count },
  });
  const { groups } = processes;
  const running = new RunningRanks();
  const firstRank = index * spec.ranks;
  const run = (rank: number, env?: JobSpec['env']): void => running.add(processes.run(rank, rank - firstRank, env));
  for (let rank = firstRank; rank < firstRank + spec.ranks; rank++) run(rank);

  return {
    ended: running.endedAfter((hasFailed) => processes.close(hasFailed)),
    replace: (rank, env) => (groups.isStopped ? undefined : run(rank, env)),
    send: (rank, message) => processes.send(rank, message),
    kill: (rank) => processes.kill(rank),
    regroup: (): InitOptions[] => Array<InitOptions>(spec.ranks).fill({ rendezvous: processes.newRendezvous() }),
    stop: () => groups.stop(),
    interrupt: (signal) => groups.interrupt(signal),
    signal: (signal) => groups.signal(signal),
  };
}
