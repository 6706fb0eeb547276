/** The environment's variables, as users really type them. */
import { platform } from '#platform';
import { invalid } from './errors.js';
import { show } from './wording.js';

/** A variable without the spaces or CR that a file of settings leaves round it. An empty one is unset. */
export function variable(name: string, env = platform.env): string | undefined {
  return env[name]?.trim() || undefined;
}

export function switchOf(where: string, name: string, unset: boolean): boolean {
  const text = variable(name);
  if (text === undefined) return unset;
  if (/^(0|1|false|true)$/i.test(text)) return /^[1t]/i.test(text);
  throw invalid(`${where}: \`${name}\` must be 0 or 1, but is ${show(text)}.`);
}
