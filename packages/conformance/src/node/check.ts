import type { Backend } from '@tutti/core';
import { startInJob } from './job.js';
import { planOf, type CheckOptions, type Plan, type WorldPlan } from './options.js';
import { Ranks } from './ranks.js';
import { showFailure, showVerdict, showWorld, type Failure, type Report, type WorldReport } from './report.js';
import { watch } from './watch.js';
import type { Attempt, Event, World } from './world.js';

const GRACE_MS = 2000;

function start({ backend, exportName }: Plan, attempt: Attempt): World {
  if (typeof backend === 'string') return startInJob(attempt, backend, exportName);
  const events: Event[] = [];
  const ranks = new Ranks(attempt, (event) => events.push(event));
  ranks.start(backend);
  return { events: () => events, stop: () => ranks.stop(GRACE_MS) };
}

/**
 * Runs the scenarios in one world. After a failure, the rest run in a new world, as a broken backend may have left the
 * old one in any state.
 */
async function checkWorld(plan: Plan, { mode, size, mayRefuse }: WorldPlan, maxFailures: number): Promise<WorldReport> {
  const passed: string[] = [];
  const failures: Failure[] = [];
  for (let { names } = plan; names.length > 0 && failures.length < maxFailures;) {
    const attempt = { mode, size, names, timeoutMs: plan.timeoutMs };
    const { steps, problem, refused } = await watch(start(plan, attempt), attempt);
    if (refused !== undefined && mayRefuse && failures.length === 0) return { mode, size, passed, failures, refused };
    passed.push(...names.slice(0, Math.max(0, steps - 1)));
    const message = refused === undefined ? problem : `the backend's probe refused: ${refused}`;
    if (message === undefined) break;
    const failure = { scenario: steps === 0 ? 'opening' : (names[steps - 1] ?? 'closing'), message };
    failures.push(failure);
    plan.print(showFailure({ mode, size }, failure));
    names = steps === 0 ? [] : names.slice(steps);
  }
  return { mode, size, passed, failures };
}

/**
 * Runs the suite on a backend, in one world after another. Pass the path or URL of the module that exports the backend,
 * so that ranks can load it in threads and processes of their own. If you pass a `Backend` itself, all its ranks run in
 * this thread.
 *
 * It resolves whether or not the backend passes, and rejects only for bad arguments or a module that has no backend.
 */
export async function checkBackend(backend: Backend | string | URL, options?: CheckOptions): Promise<Report> {
  const given = planOf(backend, options);
  let text = '';
  const plan = {
    ...given,
    print: (piece: string) => {
      text += piece;
      return given.print(piece);
    },
  };
  const worlds: WorldReport[] = [];
  let failures = 0;
  for (const planned of plan.worlds) {
    if (failures >= plan.maxFailures) break;
    const world = await checkWorld(plan, planned, plan.maxFailures - failures);
    worlds.push(world);
    failures += world.failures.length;
    plan.print(showWorld(world, plan.names.length));
  }
  const ran = worlds.filter(({ refused }) => refused === undefined).length;
  plan.print(showVerdict(failures, ran, failures >= plan.maxFailures));
  return { ok: failures === 0 && ran > 0, text, worlds };
}
