/** Checks of arguments, worded as core's are. */
import { TuttiError } from '@tutti/core';

export function invalid(message: string): TuttiError {
  return new TuttiError('ERR_INVALID_ARGUMENT', message);
}

/** A typed array's kind, which a subclass and an array of another realm have too. */
export function tagOf(value: unknown): string | undefined {
  return ArrayBuffer.isView(value) ? (value as Uint8Array)[Symbol.toStringTag] : undefined;
}

export function show(value: unknown): string {
  if (typeof value === 'string') return `'${value.slice(0, 60)}'`;
  if (typeof value === 'bigint') return `${value}n`;
  if (Array.isArray(value)) return `an Array of ${value.length}`;
  if (Object(value) !== value) return String(value);
  const kind = typeof value === 'function' ? 'function' : (value as object).constructor?.name || 'Object';
  return `${'AEIO'.includes(kind[0]) ? 'an' : 'a'} ${kind}`;
}

export function refuse(where: string, name: string, expected: string, value: unknown): never {
  throw invalid(`${where}: \`${name}\` must be ${expected}, but is ${show(value)}.`);
}

export function checkOptions(where: string, options: unknown, known: readonly string[]): Record<string, unknown> {
  if (typeof options !== 'object' || options === null || Array.isArray(options) || ArrayBuffer.isView(options))
    throw invalid(`${where}: the options must be an object with \`${known[0]}\`, but are ${show(options)}.`);
  for (const [name, value] of Object.entries(options)) {
    if (value !== undefined && !known.includes(name))
      throw invalid(`${where}: there is no option \`${name}\`. It takes ${known.join(', ')}.`);
  }
  return options as Record<string, unknown>;
}

export function checkInteger(where: string, name: string, value: unknown, least: number): number {
  if (Number.isSafeInteger(value) && (value as number) >= least) return (value as number) + 0;
  return refuse(where, name, `an integer of at least ${least}`, value);
}

export function checkChoice<const T>(where: string, name: string, value: unknown, choices: readonly T[]): T {
  return choices.includes(value as T) ? (value as T) : refuse(where, name, choices.map(show).join(' or '), value);
}
