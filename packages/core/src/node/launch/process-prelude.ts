/** Runs in a rank's process before its program. */
import { writeSync } from 'node:fs';
import { inspect } from 'node:util';
import { isMainThread, Worker } from 'node:worker_threads';

const CHECK_MS = 200;
const [launcher, channel] = [Number(process.env.TUTTI_LAUNCHER_PID), Number(process.env.TUTTI_LAUNCHER_FD)];

/** Ends the process if its launcher is killed outright. The watch has a thread, as the rank may be deep in a synchronous loop. */
function watchLauncher(): void {
  const check = (pid: number): unknown => process.ppid === pid || process.kill(process.pid, 'SIGKILL');
  try {
    new Worker(`setInterval(${String(check)}, ${CHECK_MS}, ${launcher})`, {
      eval: true,
      execArgv: [],
      env: {},
    }).unref();
  } catch {
    // The permission model may forbid threads.
    setInterval(check, CHECK_MS, launcher).unref();
  }
}

/** A communicator fails on every rank with one error. Each hands it to the launcher, which prints it once. */
function handOver(error: unknown): void {
  const isHandled = process.listenerCount('uncaughtException') > 0 || process.hasUncaughtExceptionCaptureCallback();
  if (isHandled || !(error instanceof Error) || error.name !== 'TuttiError') return;
  // Exiting from here would skip a monitor of the program's.
  if (process.listenerCount('uncaughtExceptionMonitor') > 1) return;
  try {
    writeSync(channel, inspect(error));
  } catch {
    return;
  }
  process.exit(1);
}

if (isMainThread && launcher > 0) {
  // A process that the rank forks inherits this prelude, but is no rank.
  delete process.env.TUTTI_LAUNCHER_PID;
  delete process.env.TUTTI_LAUNCHER_FD;
  watchLauncher();
  if (channel > 0) process.on('uncaughtExceptionMonitor', handOver);
}
