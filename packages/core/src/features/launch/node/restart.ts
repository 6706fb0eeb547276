import { spawn } from 'node:child_process';
import { once } from 'node:events';
import { constants } from 'node:os';
import { flagsForHeap } from '../../../node/memory-limit.js';
import { Reaper } from './reaper.js';

/** Runs this program again if it lacks a flag without which its threads could have no heap. Returns that run's status, if so. */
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
