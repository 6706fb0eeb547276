/** The values of flags, which core's parsers read, and the flags that commands share. */
import { backendsOf, integer, MODE, type Kind } from '@tutti/core/launcher';
import { InvalidArgumentError, type Command } from 'commander';

export const USAGE_STATUS = 2;
/** The most ranks on one host. */
export const MOST_RANKS = 1024;
export const RANKS_FLAG = '-n, --ranks <N>';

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

/** The flags of `WorldFlags`, apart from the number of ranks. */
export function withModeFlags(command: Command): Command {
  return command
    .option('--mode <mode>', 'threads or processes (default: threads, unless the job needs processes)', parserOf(MODE))
    .option('--backend <name>', 'auto, wasm-cpu, ucx or cuda (default: TUTTI_BACKEND, or auto)', backend);
}

export function withWorldFlags(command: Command): Command {
  const help = 'how many ranks to start on this host; also -np';
  return withModeFlags(command.requiredOption(RANKS_FLAG, help, parserOf(integer(1, MOST_RANKS))));
}
