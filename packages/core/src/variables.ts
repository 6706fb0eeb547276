/** Reads settings from options and environment variables. `values.ts` has the kinds of value that they may have. */
import { platform } from '#platform';
import { invalid } from './errors.js';
import { SWITCH, type Kind } from './values.js';
import { show } from './wording.js';

/** A variable without the spaces or CR that a file of settings leaves round it. An empty one is unset. */
export function variable(name: string, env = platform.env): string | undefined {
  return env[name]?.trim() || undefined;
}

/** `name` is that of the option or the variable that `given` came from. */
export function checkValue<T>(where: string, name: string, given: unknown, kind: Kind<T>): T {
  const value = kind.read(given);
  if (value !== undefined) return value;
  throw invalid(`${where}: \`${name}\` must be ${kind.wanted}, but is ${show(given)}.`);
}

/** Reads a setting from its option if that is given, and otherwise from its variable if that is set. */
export function settingOf<T>(
  where: string,
  name: string,
  given: unknown,
  kind: Kind<T>,
  variableName?: string,
): T | undefined {
  if (given !== undefined) return checkValue(where, name, given, kind);
  const text = variableName && variable(variableName);
  return text === undefined ? undefined : checkValue(where, variableName!, text, kind);
}

/** A variable that turns something on or off, or `unset` without it. */
export function switchOf(where: string, name: string, unset: boolean): boolean {
  return settingOf(where, name, variable(name), SWITCH) ?? unset;
}

/**
 * A path with the home folder in place of a leading `~` or `$HOME`. A shell does that only for some words, and a file of
 * settings or a container's manifest for none. `source` names the flag, option or variable that the path came from.
 */
export function expandHome(path: string, source: string): string {
  if (/^~[^/\\]+[/\\]/.test(path))
    throw invalid(`\`${source}\` has the path ${show(path)}. Write another user's home folder out in full.`);
  return path.replace(/^(~|\$HOME|\$\{HOME\})(?=$|[/\\])/, () => platform.machine.homeFolder());
}

/** A variable that holds a path, which may start at the home folder. */
export function pathVariable(name: string): string | undefined {
  const text = variable(name);
  return text && expandHome(text, name);
}
