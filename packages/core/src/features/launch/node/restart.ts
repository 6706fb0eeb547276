import { spawn } from 'node:child_process';
import { once } from 'node:events';
import { constants } from 'node:os';
import { flagsForHeap } from '../../../node/memory-limit.js';
import { Reaper } from './reaper.js';

/**
 * Under a limit on address space, a thread can have a heap only if Node was started with a certain flag. If that flag is
 * missing, this runs the program again with it, and returns that run's exit status.
 */
export async function restartForHeap(signals: readonly NodeJS.Signals[]): Promise<number | undefined> {
  const flags = flagsForHeap();
  if (flags.length === 0) return undefined;
  const reaper = new Reaper();
  const child = spawn(process.execPath, [...flags, ...process.execArgv, ...process.argv.slice(1)], {
    stdio: 'inherit',
  });
  if (child.pid !== undefined) reaper.toggle(child.pid);
  for (const signal of signals) process.on(signal, () => child.kill(signal));
  const [code, signal] = (await once(child, 'exit')) as [number | null, NodeJS.Signals];
  await reaper.dismiss();
  return code ?? 128 + constants.signals[signal];
}
