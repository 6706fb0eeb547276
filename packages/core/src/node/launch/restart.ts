import { spawn } from 'node:child_process';
import { once } from 'node:events';
import { constants } from 'node:os';
import { flagsForHeap } from '../machine/memory-limit.js';
import { PRELUDE } from './processes.js';

/** Runs this program again if it lacks a flag without which its threads could have no heap. Returns that run's status, if so. */
export async function restartForHeap(): Promise<number | undefined> {
  const flags = flagsForHeap();
  if (flags.length === 0) return undefined;
  const child = spawn(
    process.execPath,
    [...flags, '--import', PRELUDE, ...process.execArgv, ...process.argv.slice(1)],
    {
      stdio: 'inherit',
      env: { ...process.env, TUTTI_LAUNCHER_PID: String(process.pid) },
    },
  );
  for (const signal of ['SIGINT', 'SIGTERM', 'SIGHUP'] as const) {
    // A terminal sends its Ctrl-C to both.
    process.on(signal, () => (signal === 'SIGINT' && process.stdin.isTTY) || child.kill(signal));
  }
  const [code, signal] = (await once(child, 'exit')) as [number | null, NodeJS.Signals];
  return code ?? 128 + constants.signals[signal];
}
