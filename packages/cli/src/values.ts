/** The values of flags, as people type them, and the flags that commands share. */
import { backendsOf } from '@tutti/core/launcher';
import { InvalidArgumentError, Option, type Command } from 'commander';

export const USAGE_STATUS = 2;
const MOST_RANKS = 1024;

export function integer(least: number, most: number): (text: string) => number {
  return (text) => {
    const value = /^\s*\d+\s*$/.test(text) ? Number(text) : NaN;
    if (value >= least && value <= most) return value;
    throw new InvalidArgumentError(`Write a whole number from ${least} to ${most}.`);
  };
}

/** K, M and G are powers of 1024 however they are spelt, as in nccl-tests. */
export function byteSize(text: string): number {
  const [, number, unit = ''] = /^\s*(\d+(?:_\d+)*(?:\.\d+)?)\s*(?:([kmg])i?)?b?\s*$/i.exec(text) ?? [];
  const bytes = Number(number?.replaceAll('_', '')) * 1024 ** ' kmg'.indexOf(unit.toLowerCase() || ' ');
  if (Number.isSafeInteger(bytes)) return bytes;
  throw new InvalidArgumentError('Write a whole number of bytes, such as 8, 64K, 64M or 1.5GiB.');
}

function backend(text: string): string {
  try {
    backendsOf('tutti', text.trim());
  } catch {
    throw new InvalidArgumentError('Write auto, wasm-cpu, ucx or cuda, or several with commas between.');
  }
  return text.trim();
}

export interface WorldFlags {
  readonly ranks: number;
  readonly mode?: 'threads' | 'processes';
  readonly backend?: string;
}

export function withWorldFlags(command: Command): Command {
  return command
    .requiredOption('-n, --ranks <N>', 'how many ranks to start on this host', integer(1, MOST_RANKS))
    .addOption(new Option('--mode <mode>', 'threads, unless the job needs processes').choices(['threads', 'processes']))
    .option('--backend <name>', 'auto, wasm-cpu, ucx or cuda (default: TUTTI_BACKEND, or auto)', backend);
}

/** A time such as 30, 0.5, 30s, 500ms or 2m, in seconds. */
export function seconds(text: string): number {
  const [, digits, unit = 's'] = /^\s*(\d+\.?\d*|\.\d+|infinity)\s*(ms|s|m)?\s*$/i.exec(text) ?? [];
  if (digits === undefined) throw new InvalidArgumentError('Write a time, such as 30, 0.5 or 2m.');
  return (/^i/i.test(digits) ? Infinity : Number(digits)) * { ms: 0.001, s: 1, m: 60 }[unit.toLowerCase() as 's'];
}
