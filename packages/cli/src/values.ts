/** The values of flags, which core's parsers read, and the flags that commands share. */
import { backendsOf, integer, MODE, type Kind } from '@tutti/core/launcher';
import { InvalidArgumentError, type Command } from 'commander';

export const USAGE_STATUS = 2;
const MOST_RANKS = 1024;

/** Commander's parser for a kind of value. */
export function parserOf<T>(kind: Kind<T>): (text: string) => T {
  return (text) => {
    const value = kind.read(text);
    if (value !== undefined) return value;
    throw new InvalidArgumentError(`Write ${kind.wanted}.`);
  };
}

function backend(text: string): string {
  try {
    return [backendsOf('tutti', text) as string | string[]].flat().join();
  } catch {
    throw new InvalidArgumentError('Write auto, wasm-cpu, ucx or cuda, or several with commas between.');
  }
}

export interface WorldFlags {
  readonly ranks: number;
  readonly mode?: 'threads' | 'processes';
  readonly backend?: string;
}

export function withWorldFlags(command: Command): Command {
  return command
    .requiredOption(
      '-n, --ranks <N>',
      'how many ranks to start on this host; also -np',
      parserOf(integer(1, MOST_RANKS)),
    )
    .option('--mode <mode>', 'threads or processes (default: threads, unless the job needs processes)', parserOf(MODE))
    .option('--backend <name>', 'auto, wasm-cpu, ucx or cuda (default: TUTTI_BACKEND, or auto)', backend);
}
