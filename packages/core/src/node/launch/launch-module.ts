/** `launch` in Node. */
import { existsSync } from 'node:fs';
import { fileURLToPath, pathToFileURL } from 'node:url';
import { invalid, TuttiError } from '../../errors.js';
import type { LaunchPlan, RankOutcome } from '../../start/launch.js';
import { messageOf } from '../../wording.js';
import { deserialize } from '../clone.js';
import { startJob, type Exit, type Job } from './job.js';
import { errorFrom, errorOf, type Assignment, type Report } from './reports.js';

const RANK_MODULE = fileURLToPath(new URL('./rank-module.js', import.meta.url));
/** How long to wait for the rank that an error blames to tell its own story. */
const BLAME_MS = 250;

function urlOf(module: URL | string): string {
  const url = typeof module === 'string' && !/^(file|data):/.test(module) ? pathToFileURL(module) : new URL(module);
  if (url.protocol !== 'file:' || existsSync(url)) return url.href;
  throw invalid(
    `launch: \`module\` names ${fileURLToPath(url)}, which does not exist. A relative path starts at the working directory.`,
  );
}

function lostError(rank: number, { code, signal, error }: Exit): TuttiError {
  if (error !== undefined) return errorFrom(rank, error);
  const how = signal ? `was killed by ${signal}` : `ended with code ${code}`;
  return new TuttiError('ERR_PEER_LOST', `rank ${rank} ${how} before its function returned.`, { ranks: [rank] });
}

export async function launchModule({
  module,
  ranks,
  mode,
  backend,
  data,
  timeoutMs,
  keepGoing,
}: LaunchPlan): Promise<RankOutcome[]> {
  const assignment: Assignment = { module: urlOf(module), data };
  const values = new Map<number, unknown>();
  /** In the order in which they came. */
  const errors = new Map<number, TuttiError>();
  let first: number | undefined;
  let timer: NodeJS.Timeout | undefined;
  let job: Job;

  const blamesOthers = ([rank, { code, ranks: blamed }]: [number, TuttiError]): boolean =>
    ['ERR_ABORTED', 'ERR_PEER_LOST', 'ERR_RENDEZVOUS'].includes(code) && blamed.length > 0 && !blamed.includes(rank);
  const end = (): void => {
    const all = [...errors];
    first ??= (all.find((entry) => !blamesOthers(entry)) ?? all[0])[0];
    job.stop();
  };
  const fail = (rank: number, error: TuttiError): void => {
    if (errors.has(rank)) return;
    errors.set(rank, error);
    if (keepGoing) return;
    if (blamesOthers([rank, error])) timer ??= setTimeout(end, BLAME_MS);
    else end();
  };

  try {
    job = startJob({
      script: RANK_MODULE,
      args: [],
      ranks,
      mode,
      assignment,
      env: { ...(backend && { TUTTI_BACKEND: backend }), ...(timeoutMs && { TUTTI_TIMEOUT_MS: String(timeoutMs) }) },
      output: (_, stream, bytes) => void process[stream].write(bytes),
      report(rank, message): void {
        const report = message as Report;
        if ('value' in report) values.set(rank, deserialize(report.value));
        else if ('error' in report) fail(rank, errorOf(report));
      },
      exited(rank, exit): void {
        if (!values.has(rank)) fail(rank, lostError(rank, exit));
      },
    });
  } catch (cause) {
    throw invalid(`launch: the ranks cannot be started with this \`data\`: ${messageOf(cause)}`, cause);
  }
  await job.ended;
  clearTimeout(timer);
  if (errors.size > 0) end();
  return Array.from({ length: ranks }, (_, rank) => {
    const error = errors.get(rank);
    return error === undefined ? { value: values.get(rank) } : { error, first: rank === first };
  });
}
