/**
 * Runs in a rank's process before its program, and ends the process if its launcher is killed outright.
 * The watch has a thread of its own, as the rank may be deep in a synchronous loop.
 */
import { isMainThread, Worker } from 'node:worker_threads';

const CHECK_MS = 200;
const launcher = Number(process.env.TUTTI_LAUNCHER_PID);

if (isMainThread && launcher > 0) {
  // A process that the rank forks inherits this prelude, but is no rank.
  delete process.env.TUTTI_LAUNCHER_PID;
  const watch = `setInterval(() => process.ppid === ${launcher} || process.kill(process.pid, 'SIGKILL'), ${CHECK_MS})`;
  new Worker(watch, { eval: true, execArgv: [], env: {} }).unref();
}
