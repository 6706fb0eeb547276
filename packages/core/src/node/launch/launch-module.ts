/** `launch` in Node. */
import { existsSync } from 'node:fs';
import { fileURLToPath, pathToFileURL } from 'node:url';
import { invalid, TuttiError } from '../../errors.js';
import type { LaunchPlan, RankOutcome } from '../../start/launch.js';
import { lostError, Outcomes } from '../../start/outcomes.js';
import { errorFrom, type Assignment, type Report } from '../../start/reports.js';
import { messageOf } from '../../wording.js';
import { startJob, type Exit, type Job } from './job.js';

const RANK_MODULE = fileURLToPath(new URL('./rank-module.js', import.meta.url));

function urlOf(module: LaunchPlan['module']): string {
  if (typeof module === 'function') {
    throw new TuttiError(
      'ERR_UNSUPPORTED',
      "launch: a function that makes a Web Worker is for browsers. Here, pass the URL of the job's module.",
    );
  }
  const url = typeof module === 'string' && !/^(file|data):/.test(module) ? pathToFileURL(module) : new URL(module);
  if (url.protocol !== 'file:' || existsSync(url)) return url.href;
  throw invalid(
    `launch: \`module\` names ${fileURLToPath(url)}, which does not exist. A relative path starts at the working directory.`,
  );
}

function exitError(rank: number, { code, signal, error }: Exit): TuttiError {
  if (error !== undefined) return errorFrom(rank, error);
  return lostError(rank, signal ? `was killed by ${signal}` : `ended with code ${code}`);
}

export async function launchModule(plan: LaunchPlan): Promise<RankOutcome[]> {
  const { ranks, mode, backend, data, timeoutMs, heapBytes } = plan;
  const assignment: Assignment = { module: urlOf(plan.module), data };
  const outcomes = new Outcomes(ranks, plan.keepGoing ? undefined : (): void => job.stop());
  let job: Job;
  try {
    job = startJob({
      script: RANK_MODULE,
      args: [],
      ranks,
      mode,
      assignment,
      env: {
        ...(backend && { TUTTI_BACKEND: backend }),
        ...(timeoutMs && { TUTTI_TIMEOUT_MS: String(timeoutMs) }),
        ...(heapBytes && { TUTTI_HEAP_BYTES: String(heapBytes) }),
      },
      output: (_, stream, bytes) => void process[stream].write(bytes),
      report: (rank, report) => outcomes.take(rank, report as Report),
      exited: (rank, exit) => outcomes.ended(rank, exitError(rank, exit)),
    });
  } catch (cause) {
    throw invalid(`launch: the ranks cannot be started with this \`data\`: ${messageOf(cause)}`, cause);
  }
  await job.ended;
  return outcomes.list();
}
