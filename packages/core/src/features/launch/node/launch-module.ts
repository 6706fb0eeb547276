/** `launch` in Node, and the start of a module's ranks that it shares with `spawn`. */
import { existsSync } from 'node:fs';
import { resolve } from 'node:path';
import { fileURLToPath, pathToFileURL } from 'node:url';
import { invalid, TuttiError } from '../../../errors.js';
import type { LaunchPlan, RankOutcome } from '../launch.js';
import { lostError, Outcomes } from '../outcomes.js';
import { errorFrom, type Assignment, type Report } from '../reports.js';
import { expandHome } from '../../../variables.js';
import { messageOf, nameRanks } from '../../../wording.js';
import { INSTALLED_AT } from '../../../node/installed.js';
import { untilEnded } from './host-signals.js';
import { startJob, type Exit, type Job, type JobSpec } from './job.js';
import { Output } from './output.js';
import { HAS_GROUPS } from './process-groups.js';

/** A bundle has no file for a rank to start from, so `wasm-cpu` holds that program as text, with all that it needs. */
async function rankProgram(where: string): Promise<URL | string> {
  if (INSTALLED_AT !== undefined) return new URL('rank-module.js', INSTALLED_AT);
  try {
    // eslint-disable-next-line @typescript-eslint/no-unnecessary-type-assertion -- that package is built after this one
    const { rankModule } = (await import('@tutti/wasm-cpu/standalone' as string)) as { rankModule: string };
    return rankModule;
  } catch (cause) {
    throw new TuttiError(
      'ERR_NO_BACKEND',
      `${where}: @tutti/wasm-cpu was not installed when this program was bundled.`,
      {
        cause,
      },
    );
  }
}

function urlOf(where: string, module: LaunchPlan['module']): string {
  if (typeof module === 'function') {
    throw new TuttiError(
      'ERR_UNSUPPORTED',
      `${where}: a function that makes a Web Worker is for browsers. Here, pass the URL of the job's module.`,
    );
  }
  const url =
    typeof module === 'string' && !/^(file|data):/.test(module)
      ? pathToFileURL(expandHome(module, 'module'))
      : new URL(module);
  if (url.protocol !== 'file:' || existsSync(url)) return url.href;
  throw invalid(
    `${where}: \`module\` names ${fileURLToPath(url)}, which does not exist. A relative path starts at the working directory.`,
  );
}

export function exitError(rank: number, { code, signal, error, hostFailure }: Exit, when?: string): TuttiError {
  if (hostFailure !== undefined) return lostError(rank, hostFailure, '');
  if (error !== undefined) return errorFrom(rank, error);
  return lostError(rank, signal ? `was killed by ${signal}` : `ended with code ${code}`, when);
}

/** Starts the ranks. `ended` resolves once they have all ended and their output is flushed. */
export async function startModule(
  where: 'launch' | 'spawn',
  plan: LaunchPlan,
  { env, ...others }: Pick<JobSpec, 'report' | 'exited' | 'graceMs' | 'resourceLimits'> & Partial<Pick<JobSpec, 'env'>>,
): Promise<{ job: Job; ended: Promise<void> }> {
  const { ranks, mode, hosts, ssh, backend, data, timeoutMs, heapBytes } = plan;
  const isPool = where === 'spawn';
  const assignment: Assignment = {
    module: urlOf(where, plan.module),
    data,
    isPool,
    ignoresInterrupt: isPool && !HAS_GROUPS,
  };
  const program = await rankProgram(where);
  const output = new Output();
  let job: Job;
  try {
    job = startJob({
      script: assignment.module.startsWith('file:') ? fileURLToPath(assignment.module) : resolve('job.js'),
      args: [],
      ranks,
      mode,
      hosts,
      ssh,
      launched: { program, assignment, isPool },
      env: {
        ...env,
        // These ranks form a world of their own, even where their caller has joined another.
        TUTTI_JOIN: '0',
        ...(backend && { TUTTI_BACKEND: backend }),
        ...(timeoutMs && { TUTTI_TIMEOUT_MS: String(timeoutMs) }),
        ...(heapBytes && { TUTTI_HEAP_BYTES: String(heapBytes) }),
      },
      output,
      killed: (left) => output.say(`${where}: killed ${nameRanks(left)}, which did not end when the job was stopped`),
      ...others,
    });
  } catch (cause) {
    if (hosts !== undefined) throw cause;
    throw invalid(`${where}: the ranks cannot be started with this \`data\`: ${messageOf(cause)}`, cause);
  }
  return { job, ended: (mode === 'processes' ? untilEnded(job, !isPool) : job.ended).then(() => output.flushed()) };
}

export async function launchModule(plan: LaunchPlan): Promise<RankOutcome[]> {
  const outcomes: Outcomes = new Outcomes(plan.ranks, plan.keepGoing ? undefined : (): void => job.stop());
  const { job, ended } = await startModule('launch', plan, {
    report: (rank, report) => outcomes.take(rank, report as Report),
    exited: (rank, exit) => outcomes.ended(rank, exitError(rank, exit)),
  });
  await ended;
  return outcomes.list();
}
