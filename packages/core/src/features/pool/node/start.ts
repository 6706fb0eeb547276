/** A pool's ranks in Node. */
import type { PoolPlan } from '../options.js';
import type { FromRank, PoolEvents, PoolRanks } from '../protocol.js';
import { errorOf, type Report } from '../../launch/reports.js';
import type { TuttiError } from '../../../errors.js';
import { exitError, startModule } from '../../launch/node/launch-module.js';

/** A rank that is stopped has no call left that anybody waits for. */
const GRACE_MS = 1000;

export async function startPool(plan: PoolPlan, events: PoolEvents): Promise<PoolRanks> {
  /** What has ended a rank, where it could say. */
  const errors = new Map<number, TuttiError>();
  const { job, ended } = await startModule('spawn', plan, {
    graceMs: GRACE_MS,
    env: plan.env,
    resourceLimits: plan.resourceLimits,
    report(rank, message) {
      const report = message as Report;
      if (message instanceof Uint8Array || 'type' in report) events.message(rank, message as FromRank);
      else if ('error' in report) errors.set(rank, errorOf(report));
    },
    exited(rank, exit) {
      const error = errors.get(rank) ?? exitError(rank, exit, '');
      errors.delete(rank);
      if (events.ended(rank, error)) job.replace(rank);
    },
  });
  return {
    memory: plan.mode === 'threads' ? 'shared' : 'processes',
    send: job.send,
    poll: job.poll,
    regroup: job.regroup,
    stop: () => job.stop(),
    kill: job.kill,
    ended,
  };
}
