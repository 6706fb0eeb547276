/**
 * Signals in a program that has launched processes. If a signal would end the program, its ranks get the signal and
 * their grace period first. If the program handles it, the ranks get only what a terminal would have sent them. A
 * pool's ranks get not even that, so that the handler can let their calls finish.
 */
import { constants } from 'node:os';
import type { Job } from './job.js';
import { FROM_TERMINAL, HAS_GROUPS } from './process-groups.js';

const ENDING = ['SIGINT', 'SIGTERM', 'SIGHUP', 'SIGQUIT'] as const;

/** For each job, whether its ranks get the signals that the program handles. */
const jobs = new Map<Job, boolean>();
let endingBy: NodeJS.Signals | undefined;

function listen(signal: NodeJS.Signals): void {
  if (jobs.size > 0 && !process.listeners(signal).includes(relay)) process.prependListener(signal, relay);
}

function relay(signal: NodeJS.Signals): void {
  if (process.listenerCount(signal) === 1) {
    endingBy ??= signal;
    return jobs.forEach((_, job) => job.interrupt(signal));
  }
  if (FROM_TERMINAL.includes(signal)) for (const [job, getsHandled] of jobs) if (getsHandled) job.signal(signal);
  // Some libraries end the process only if theirs is its only listener, so this one is removed while the others run.
  process.off(signal, relay);
  process.nextTick(listen, signal);
}

/** Resolves once the job has ended, unless a signal is ending the program. */
export async function untilEnded(job: Job, getsHandled: boolean): Promise<void> {
  if (!HAS_GROUPS) return job.ended;
  jobs.set(job, getsHandled);
  ENDING.forEach(listen);
  await job.ended.finally(() => {
    jobs.delete(job);
    if (jobs.size === 0) for (const signal of ENDING) process.off(signal, relay);
  });
  if (endingBy === undefined) return;
  if (jobs.size === 0) {
    await Promise.all(
      [process.stdout, process.stderr].map((stream) => new Promise((resolve) => stream.write('', resolve))),
    );
    process.kill(process.pid, endingBy);
    // The first process of a container is not ended by a signal that it has no handler for.
    process.exit(128 + constants.signals[endingBy]);
  }
  await new Promise(() => undefined);
}
