import { writeSync } from 'node:fs';
import { inspect } from 'node:util';

/** A communicator fails on every rank with one error. Each process hands it to the launcher, which prints it once. */
export function handErrorsOver(descriptor: number): void {
  process.on('uncaughtExceptionMonitor', (error: unknown) => {
    const isHandled = process.listenerCount('uncaughtException') > 0 || process.hasUncaughtExceptionCaptureCallback();
    if (isHandled || !(error instanceof Error) || error.name !== 'TuttiError') return;
    // Exiting from here would skip a monitor of the program's.
    if (process.listenerCount('uncaughtExceptionMonitor') > 1) return;
    try {
      writeSync(descriptor, inspect(error));
    } catch {
      return;
    }
    process.exit(1);
  });
}
