/** Runs a job to its end, and decides the command's exit status. */
import { constants } from 'node:os';
import { startJob, type JobSpec } from '@tutti/core/launcher';
import { FailureReport } from './failure-report.js';
import { Lines } from './lines.js';

/** After a failure the other ranks have this long to report it themselves, and to clean up. */
const GRACE_MS = 300;
const SIGNALS = ['SIGINT', 'SIGTERM', 'SIGHUP'] as const;

export interface Policy {
  readonly keepGoing: boolean;
  readonly tagOutput: boolean;
}

const statusOfSignal = (signal: string): number => 128 + constants.signals[signal as NodeJS.Signals];

export async function supervise(
  spec: Omit<JobSpec, 'output' | 'exited'>,
  { keepGoing, tagOutput }: Policy,
): Promise<number> {
  const lines = {
    stdout: new Lines((bytes) => void process.stdout.write(bytes), tagOutput),
    stderr: new Lines((bytes) => void process.stderr.write(bytes), tagOutput),
  };
  const report = new FailureReport();
  let failure: number | undefined;
  let interruption: number | undefined;
  let someFinished = false;
  let stopping = false;
  let grace: NodeJS.Timeout | undefined;

  const job = startJob({
    ...spec,
    output: (rank, stream, bytes) => lines[stream].add(rank, bytes),
    exited(rank, exit): void {
      const { error, ending } = report.add(rank, exit);
      if (error !== undefined) lines.stderr.add(rank, Buffer.from(`${error}\n`));
      lines.stdout.flush(rank);
      lines.stderr.flush(rank);
      if (exit.code === 0) someFinished = true;
      if (exit.code === 0 || stopping) return;
      failure ??= exit.signal ? statusOfSignal(exit.signal) : (exit.code ?? 1) % 256 || 1;
      lines.stderr.endLine();
      console.error(`tutti run: rank ${rank} ${ending}`);
      if (!keepGoing) grace ??= setTimeout(stop, GRACE_MS);
    },
  });

  function stop(signal?: (typeof SIGNALS)[number]): void {
    stopping = true;
    job.stop(signal);
  }
  for (const signal of SIGNALS) {
    process.on(signal, () => {
      // A thread that is stuck in native code cannot be stopped alone.
      if (interruption !== undefined) process.exit(interruption);
      interruption = statusOfSignal(signal);
      stop(signal);
    });
  }
  // As in `tutti run ... | head`.
  for (const stream of [process.stdout, process.stderr]) {
    stream.on('error', () => {
      interruption ??= statusOfSignal('SIGPIPE');
      stop();
    });
  }

  await job.ended;
  clearTimeout(grace);
  return interruption ?? (keepGoing && someFinished ? 0 : (failure ?? 0));
}
