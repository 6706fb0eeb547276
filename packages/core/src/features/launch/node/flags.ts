/** Which of this Node's flags its ranks get. */
import { Worker, type WorkerOptions } from 'node:worker_threads';
import { INSTALLED_AT } from '../../../node/installed.js';

/** The flag that prepares a rank of `tutti run`, before the user's program starts. */
export const PRELUDE_FLAG = `--import=${INSTALLED_AT}prelude.js`;

const LONG_NAMES: Record<string, string> = { '-r': '--require', '-C': '--conditions' };
/** The flags that concern only this process's own program, debugger or tests, and so are not passed on. */
const OWN =
  /^(-[epic]+|--(eval|print|input-type|interactive|check|run|entry-url|(inspect|debug|watch|(experimental-)?test)(-[\w-]+)?))(=|$)/;

/** The flags to pass on to ranks, each as one string such as `--flag=value`. */
export function inheritedFlags(given: readonly string[] = process.execArgv): string[] {
  const flags: string[] = [];
  for (const word of given) {
    if (word.startsWith('-') || flags.length === 0) flags.push(LONG_NAMES[word] ?? word);
    else flags[flags.length - 1] += `=${word}`;
  }
  return flags.filter((flag) => flag !== '--' && !OWN.test(flag));
}

/**
 * Starts a worker. Node refuses process-wide flags for one, though they already apply to it, so this drops those that
 * the error lists and tries again.
 */
export function startWorker(entry: string | URL, options: WorkerOptions & { execArgv: string[] }): Worker {
  try {
    return new Worker(entry, options);
  } catch (error) {
    const { code, message } = error as NodeJS.ErrnoException;
    const execArgv = options.execArgv.filter((flag) => !`${message},`.includes(` ${flag},`));
    if (code !== 'ERR_WORKER_INVALID_EXEC_ARGV' || execArgv.length === options.execArgv.length) throw error;
    return startWorker(entry, { ...options, execArgv });
  }
}
