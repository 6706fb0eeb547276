/** `launch` in a browser, and the Web Worker for each rank that it shares with `spawn`. */
import { invalid, TuttiError } from '../../../errors.js';
import type { LaunchPlan, RankOutcome } from '../launch.js';
import { lostError, Outcomes } from '../outcomes.js';
import type { Report } from '../reports.js';
import { messageOf, show } from '../../../wording.js';
import { makeThreadGroup } from '../../../membership/browser/group.js';
import { watchLock } from '../../../membership/browser/liveness-lock.js';
import type { Greeting, WorkerAssignment, WorkerMessage } from './worker-messages.js';

const PING_MS = 10;
const ANSWER_WITHIN_MS = 30_000;

export function newWorker(where: string, module: LaunchPlan['module']): Worker {
  // Bundlers find the worker's file only if this expression is written out in full.
  if (typeof module !== 'function') return new Worker(new URL('./rank-worker.js', import.meta.url), { type: 'module' });
  const worker = module();
  if (worker instanceof Worker) return worker;
  throw invalid(`${where}: the function \`module\` must return a new Worker, but returned ${show(worker)}.`);
}

interface Listeners {
  take(rank: number, report: unknown): void;
  /** If the worker never started, `error` says why. */
  ended(rank: number, error?: TuttiError): void;
}

/** Hands the worker its port. Returns a function that ends it. */
export function supervise(
  rank: number,
  worker: Worker,
  { port1, port2 }: MessageChannel,
  listeners: Listeners,
): () => void {
  let over = false;
  const end = (error?: TuttiError): void => {
    if (over) return;
    over = true;
    stopWaiting();
    worker.terminate();
    port1.close();
    listeners.ended(rank, error);
  };
  const failToStart = (why: string): void =>
    end(new TuttiError('ERR_RENDEZVOUS', `the worker of rank ${rank} ${why}`, { ranks: [rank] }));

  const ping = (): void => worker.postMessage({ tutti: 'ping' } satisfies Greeting);
  const pinging = setInterval(ping, PING_MS);
  const limit = setTimeout(
    () => failToStart(`did not answer within ${ANSWER_WITHIN_MS} ms. Its script must call serveRank.`),
    ANSWER_WITHIN_MS,
  );
  const waiting = new AbortController();
  const stopWaiting = (): void => {
    clearInterval(pinging);
    clearTimeout(limit);
    waiting.abort();
  };
  const failed = ({ message }: ErrorEvent): void =>
    failToStart(message ? `failed as it started: ${message}` : 'could not load its script, or one that it imports.');
  const answered = ({ data }: MessageEvent<Greeting | null>): void => {
    if (data?.tutti !== 'pong') return;
    stopWaiting();
    worker.postMessage({ tutti: 'port', port: port2 } satisfies Greeting, [port2]);
  };
  worker.addEventListener('error', failed, { signal: waiting.signal });
  worker.addEventListener('message', answered, { signal: waiting.signal });
  port1.onmessage = ({ data }: MessageEvent<WorkerMessage>): void => {
    if (data === 'done') end();
    else if ('report' in data) listeners.take(rank, data.report);
    else watchLock(data.lock, () => end());
  };
  ping();
  return end;
}

/** Makes a rank's channel and posts its assignment at once, so that `data` is cloned at the call. */
export function assign(
  where: string,
  { module, data, backend, timeoutMs, heapBytes }: LaunchPlan,
  identity: Pick<WorkerAssignment, 'rank' | 'ticket'>,
): MessageChannel {
  const url = typeof module === 'function' ? undefined : new URL(module, globalThis.document?.baseURI ?? location.href);
  const channel = new MessageChannel();
  const assignment: WorkerAssignment = { ...identity, module: url?.href, data, backend, timeoutMs, heapBytes };
  try {
    channel.port1.postMessage(assignment, (identity.ticket?.transfer ?? []) as Transferable[]);
  } catch (cause) {
    throw invalid(`${where}: the ranks cannot be started with this \`data\`: ${messageOf(cause)}`, cause);
  }
  return channel;
}

export function checkWorkers(where: string, { mode }: LaunchPlan): void {
  if (mode === 'processes')
    throw new TuttiError('ERR_UNSUPPORTED', `${where}: processes need Node. In a browser, ranks are threads.`);
  if (typeof Worker === 'undefined')
    throw new TuttiError('ERR_UNSUPPORTED', `${where}: there are no Web Workers here.`);
}

export async function launchWorkers(plan: LaunchPlan): Promise<RankOutcome[]> {
  checkWorkers('launch', plan);
  const ends: (() => void)[] = [];
  const stop = (): void => ends.forEach((end) => end());
  const outcomes = new Outcomes(plan.ranks, plan.keepGoing ? undefined : stop);
  const endings: Promise<void>[] = [];
  try {
    const channels = makeThreadGroup(plan.ranks).map((ticket, rank) => assign('launch', plan, { rank, ticket }));
    for (const [rank, channel] of channels.entries()) {
      const worker = newWorker('launch', plan.module);
      const ending = new Promise<void>((resolve) => {
        const take = (_: number, report: unknown): void => outcomes.take(rank, report as Report);
        const ended = (_: number, error = lostError(rank, 'ended')): void => resolve(outcomes.ended(rank, error));
        ends.push(supervise(rank, worker, channel, { take, ended }));
      });
      endings.push(ending.then(() => channels.forEach(({ port1 }) => port1.postMessage(rank))));
    }
  } catch (cause) {
    stop();
    throw cause instanceof TuttiError ? cause : invalid(`launch: a worker cannot be made: ${messageOf(cause)}`, cause);
  }
  await Promise.all(endings);
  return outcomes.list();
}
