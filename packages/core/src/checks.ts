/** Checks of plain arguments. Each error names the call and the argument. */
import { invalid, type TuttiError } from './errors.js';
import { rangeOf } from './values.js';
import { show } from './wording.js';

/** Returns `value` if it is an integer from `least` to `most`. */
export function checkInteger(where: string, name: string, value: unknown, least: number, most: number): number {
  if (Number.isInteger(value) && (value as number) >= least && (value as number) <= most) return (value as number) + 0;
  throw notAnInteger(where, name, value, least, most);
}

function notAnInteger(where: string, name: string, value: unknown, least: number, most: number): TuttiError {
  return invalid(`${where}: \`${name}\` must be an integer ${rangeOf(least, most)}, but is ${show(value)}.`);
}

/** Returns a length or a count, or throws unless it is a safe integer of at least 0. */
export function checkCount(where: string, name: string, value: unknown): number {
  return checkInteger(where, name, value, 0, Number.MAX_SAFE_INTEGER);
}

/** Returns `value` if it is a positive number of milliseconds, or Infinity. */
export function checkTimeout(where: string, name: string, value: unknown): number {
  if (typeof value === 'number' && value > 0) return value;
  throw invalid(`${where}: \`${name}\` must be a positive number of milliseconds or Infinity, but is ${show(value)}.`);
}

/** Returns `value` if it is a string. */
export function checkString(where: string, name: string, value: unknown): string {
  if (typeof value === 'string') return value;
  throw invalid(`${where}: \`${name}\` must be a string, but is ${show(value)}.`);
}

export function checkChoice<T extends string>(where: string, name: string, value: unknown, choices: readonly T[]): T {
  if (choices.includes(value as T)) return value as T;
  throw invalid(`${where}: \`${name}\` must be one of ${choices.join(', ')}, but is ${show(value)}.`);
}

export function checkSignal(where: string, value: unknown): AbortSignal {
  const signal = value as Partial<AbortSignal> | null;
  if (typeof signal?.aborted === 'boolean' && typeof signal.addEventListener === 'function')
    return signal as AbortSignal;
  throw invalid(`${where}: \`signal\` must be an AbortSignal, but is ${show(value)}.`);
}

/** Options as the user gave them, before each is checked. */
export type Given = Readonly<Record<string, unknown>>;

export const NO_OPTIONS: Given = {};

/** Checks that options are an object with only `known` names. A misspelt `op` would otherwise silently give a sum. */
export function checkOptions(where: string, options: unknown, known: ReadonlySet<string>): Given {
  if (options === undefined) return NO_OPTIONS;
  if (typeof options !== 'object' || options === null || ArrayBuffer.isView(options) || Array.isArray(options)) {
    throw invalid(`${where}: the options must be an object, but are ${show(options)}.`);
  }
  for (const name in options) {
    if (!known.has(name) && (options as Given)[name] !== undefined) {
      throw invalid(`${where}: there is no option \`${name}\`. It takes ${[...known].join(', ')}.`);
    }
  }
  return options as Given;
}
