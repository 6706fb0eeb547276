/** `tutti status`: what the ranks of this user's running jobs are doing. */
import { setTimeout as sleep } from 'node:timers/promises';
import { integer, survey } from '@tutti/core/launcher';
import type { Command } from 'commander';
import { familyOf, listProcesses } from '../processes.js';
import { parserOf } from '../values.js';
import { jobOf, type JobStatus } from './job.js';
import { harmless, linesOf } from './text.js';

const WATCH_MS = 1000;
/** Clears the screen, and has the terminal cut long lines, which it would otherwise wrap. */
const [BEGIN_SCREEN, END_SCREEN] = ['\x1b[H\x1b[J\x1b[?7l', '\x1b[?7h'];
const WHEN_SHOWN = 'A job shows from when all its ranks have called init() until they close.';

const HELP = `
WAITING is the share of the last ten seconds that a rank has spent waiting for others, and IN ALL of its whole time.
Run it on any host of a job. It shows the ranks on the other hosts too.

Examples:
  tutti status                 all your jobs that have a rank on this host
  tutti status --watch 4711    the job of process 4711, which is a rank or has started one`;

interface Flags {
  readonly watch?: boolean;
  readonly json?: boolean;
}

async function findJobs(pid: number | undefined): Promise<JobStatus[]> {
  const family = pid === undefined ? undefined : familyOf(pid, listProcesses());
  const worlds = await survey((local) => local.some((report) => family?.has(report.pid) ?? true));
  return worlds.map(jobOf).sort((a, b) => b.runningMs - a.runningMs);
}

function print(jobs: readonly JobStatus[], { watch, json }: Flags): void {
  if (json) return console.log(harmless(JSON.stringify({ jobs })));
  const isScreen = watch === true && process.stdout.isTTY;
  const mostLines = isScreen ? Math.floor(process.stdout.rows / jobs.length) - 1 : Infinity;
  const text =
    jobs.map((job) => linesOf(job, mostLines).join('\n')).join('\n\n') ||
    `None of your jobs is running on this host. ${WHEN_SHOWN}`;
  if (isScreen) process.stdout.write(`${BEGIN_SCREEN}${text}\n${END_SCREEN}`);
  else console.log(watch ? `${text}\n` : text);
}

async function status(pid: number | undefined, flags: Flags): Promise<void> {
  // A reader that has had enough, such as `head`, closes the pipe.
  process.stdout.on('error', () => process.exit());
  let jobs = await findJobs(pid);
  if (pid !== undefined && jobs.length === 0) {
    console.error(
      `tutti status: process ${pid} is no rank of your jobs on this host, and has started none. ${WHEN_SHOWN}`,
    );
    process.exitCode = 1;
    return;
  }
  do {
    print(jobs, flags);
    if (!flags.watch) return;
    await sleep(WATCH_MS);
    jobs = await findJobs(pid);
  } while (pid === undefined || jobs.length > 0);
}

export function statusCommand(program: Command): void {
  program
    .command('status')
    .description('show what each rank of a running job is doing, and which one holds the others up')
    .argument('[pid]', 'a process of the job, or its launcher', parserOf(integer(1)))
    .option('--watch', 'show it again every second')
    .option('--json', 'print a line of JSON')
    .addHelpText('after', HELP)
    .action(status);
}
