/** Runs a job to its end, and decides the command's exit status. */
import { nameRanks, Output, startJob, type Exit, type JobSpec } from '@tutti/core/launcher';
import { killDescendants } from './descendants.js';
import { FailureReport } from './failure-report.js';
import { Restarts } from './restarts.js';
import { ENDING, statusOfSignal, WARNING } from './signals.js';

/** After a failure the other ranks have this long to report it themselves. */
const REPORT_MS = 300;
/** After a signal, the command waits no longer than this for a stuck reader, or for a thread that is stuck in native code. */
const LAST_WAIT_MS = 2000;

/** How long a rank may stay in `elastic` after the others have finished it, unless `--grace` says otherwise. */
const GRACE_MS = 30_000;

export interface Policy {
  readonly keepGoing: boolean;
  readonly tagOutput: boolean;
  readonly maxRestarts?: number;
}

const statusOf = ({ signal, code }: Exit): number => (signal ? statusOfSignal(signal) : (code ?? 1) % 256 || 1);

export async function supervise(
  spec: Omit<JobSpec, 'output' | 'exited'>,
  { keepGoing, tagOutput, maxRestarts }: Policy,
): Promise<number> {
  const output = new Output(tagOutput);
  const report = new FailureReport();
  const isThreads = spec.mode === 'threads';
  let failure: number | undefined;
  let interruption: NodeJS.Signals | undefined;
  let someFinished = false;
  let isStopping = false;
  let timer: NodeJS.Timeout | undefined;
  let stragglerTimer: NodeJS.Timeout | undefined;
  const restarts = new Restarts(spec, maxRestarts);

  const job = startJob({
    ...spec,
    output,
    restarts: maxRestarts !== undefined,
    killed: (ranks) =>
      output.say(
        `tutti run: killed ${nameRanks(ranks)}, which did not end when the job was stopped. --grace sets the time for that.`,
      ),
    heard: (rank, news) => restarts.heard(rank, news),
    exited(rank, exit): void {
      if (restarts.wasDismissed(rank)) return;
      const { error, ending } = report.add(rank, exit);
      if (error !== undefined) output.add(rank, 'stderr', Buffer.from(`${error}\n`));
      const verdict = restarts.ended(rank, exit, isStopping || timer !== undefined);
      if (verdict !== undefined) output.say(`tutti run: ${nameOf(rank, exit)} ${ending}. ${verdict.message}`);
      if (verdict?.env !== undefined) job.replace(rank, verdict.env);
      for (const other of restarts.dismiss()) job.kill(other);
      if (restarts.isOver)
        stragglerTimer ??= setTimeout(endStragglers, Math.min(spec.graceMs ?? GRACE_MS, 2 ** 31 - 1));
      if (verdict !== undefined) return;
      if (exit.code === 0) {
        someFinished = true;
        return;
      }
      // As under plain node, a process that handles the signal chooses its status.
      const isByInterruption = interruption !== undefined && (isThreads || exit.signal === 'SIGKILL');
      failure ??= isByInterruption ? statusOfSignal(interruption!) : statusOf(exit);
      // A silent host is given up only after its peers have failed, but it is the cause.
      if (isStopping && exit.hostFailure === undefined) return;
      output.say(
        `tutti run: ${nameOf(rank, exit)} ${ending}${restarts.areUsedUp ? '. No restart is left (--max-restarts).' : ''}`,
      );
      if (!keepGoing) timer ??= setTimeout(stop, REPORT_MS);
    },
  });

  function nameOf(rank: number, { hostFailure }: Exit): string {
    const host = spec.hosts?.findLast(({ firstRank }) => firstRank <= rank);
    return host === undefined || hostFailure !== undefined ? `rank ${rank}` : `rank ${rank} on ${host.name}`;
  }
  function endStragglers(): void {
    const ranks = restarts.dismissStragglers();
    if (ranks.length > 0) output.say(`tutti run: killed ${nameRanks(ranks)}, which the others have finished without.`);
    for (const rank of [...ranks, ...restarts.dismiss()]) job.kill(rank);
  }
  function stop(): void {
    if (isStopping) return;
    isStopping = true;
    if (isThreads) killDescendants();
    job.stop();
  }
  const exitSoon = (status: number): unknown => setTimeout(() => process.exit(status), LAST_WAIT_MS).unref();
  function interrupt(signal: NodeJS.Signals): void {
    interruption ??= signal;
    isStopping = true;
    job.interrupt(signal);
    if (!isThreads) return;
    killDescendants();
    // A signal is the last resort, as `process.exit` waits for every thread, even a stuck one.
    setTimeout(() => process.kill(process.pid, 'SIGKILL'), 2 * LAST_WAIT_MS).unref();
  }
  for (const signal of ENDING) process.on(signal, interrupt);
  if (!isThreads) for (const signal of WARNING) process.on(signal, () => job.signal(signal));
  // The reader of the output has gone, as in `tutti run ... | head`.
  for (const stream of [process.stdout, process.stderr]) {
    stream.on('error', () => {
      failure ??= statusOfSignal('SIGPIPE');
      interruption ??= 'SIGPIPE';
      stop();
    });
  }

  await job.ended;
  clearTimeout(timer);
  clearTimeout(stragglerTimer);
  for (const exit of restarts.unhealed.values()) failure ??= statusOf(exit);
  if (isThreads && failure !== undefined) killDescendants();
  for (const signal of ENDING) process.off(signal, interrupt).on(signal, () => exitSoon(statusOfSignal(signal)));
  if (interruption === undefined) return keepGoing && someFinished ? 0 : (failure ?? 0);
  exitSoon(failure ?? 0);
  return failure ?? 0;
}
