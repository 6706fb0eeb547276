/** A pool's ranks in a browser. */
import { TuttiError } from '../../../errors.js';
import type { PoolPlan } from '../options.js';
import { lostError } from '../../launch/outcomes.js';
import type { FromRank, PoolEvents, PoolRanks } from '../protocol.js';
import { errorOf, type Report } from '../../launch/reports.js';
import { makeThreadGroup, sharesMemory } from '../../../membership/browser/group.js';
import { assign, checkWorkers, newWorker, supervise } from '../../launch/browser/launch.js';

export function startPool(plan: PoolPlan, events: PoolEvents): Promise<PoolRanks> {
  checkWorkers('spawn', plan);
  for (const name of ['env', 'resourceLimits'] as const)
    if (plan[name] !== undefined)
      throw new TuttiError('ERR_UNSUPPORTED', `spawn: \`${name}\` needs Node. A Web Worker has no such setting.`);
  const { ranks, backend, timeoutMs, heapBytes } = plan;
  const workers: { readonly port: MessagePort; readonly end: () => void }[] = [];
  let running = 0;
  let allEnded = (): void => undefined;
  const stop = (): void => workers.forEach(({ end }) => end());
  const start = (rank: number): void => {
    const channel = assign('spawn', plan, { rank });
    let cause: TuttiError | undefined;
    const end = supervise(rank, newWorker('spawn', plan.module), channel, {
      take(_, message) {
        const report = message as Report;
        if (message instanceof Uint8Array || 'type' in report) events.message(rank, message as FromRank);
        else if ('error' in report) cause = errorOf(report);
      },
      ended(_, error = lostError(rank, 'ended', '')) {
        if (events.ended(rank, cause ?? error)) start(rank);
        if (--running === 0) allEnded();
      },
    });
    running++;
    workers[rank] = { port: channel.port1, end };
  };
  start(0);
  for (let rank = 1; rank < ranks; rank++) start(rank);
  return Promise.resolve({
    memory: sharesMemory() ? 'shared' : 'cloned',
    send: (rank, message, transfer) => workers[rank].port.postMessage(message, transfer as Transferable[]),
    regroup: () =>
      makeThreadGroup(ranks).map((ticket) => ({ ticket, backend: backend as 'auto', timeoutMs, heapBytes })),
    ended: new Promise((resolve) => {
      allEnded = resolve;
    }),
    stop,
    kill: (rank) => workers[rank]?.end(),
  });
}
