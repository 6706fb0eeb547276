/** `init`'s options, checked, with the environment filling in what they leave out. */
import type { Backend } from '../backend/link.js';
import {
  checkChoice,
  checkCount,
  checkInteger,
  checkOptions,
  checkSignal,
  checkString,
  checkTimeout,
} from '../checks.js';
import { invalid } from '../errors.js';
import { MAX_HEAP_BYTES, MAX_RANKS, MIN_HEAP_BYTES } from '../limits.js';
import { switchOf, variable } from '../variables.js';
import { show } from '../wording.js';

export interface Settings {
  readonly backends: 'auto' | readonly (string | Backend)[];
  /** From the options alone. A launcher's variables are read where processes meet. */
  readonly rank: number | undefined;
  readonly size: number | undefined;
  readonly rendezvous: readonly string[] | undefined;
  readonly token: string | undefined;
  readonly network: (typeof NETWORKS)[number];
  readonly timeoutMs: number;
  readonly joinTimeoutMs: number;
  readonly gpu: number | undefined;
  readonly heapBytes: number | undefined;
  readonly callStacks: boolean;
  readonly ticket: unknown;
  readonly elastic: boolean;
  readonly join: boolean | 'auto';
  readonly signal: AbortSignal | undefined;
  readonly traceFolder: string | undefined;
}

/** The built-in backends, best first. */
export const BACKEND_NAMES = ['cuda', 'ucx', 'wasm-cpu'];

/** What a user may say of the network between the hosts. */
const NETWORKS = ['untrusted', 'trusted'] as const;

function networkOf(where: string, given: unknown): Settings['network'] {
  const [source, value] = given === undefined ? ['TUTTI_NETWORK', variable('TUTTI_NETWORK')] : ['network', given];
  const word = typeof value === 'string' ? value.trim().toLowerCase() : value;
  return word === undefined ? 'untrusted' : checkChoice(where, source, word, NETWORKS);
}

/** A token that was read from a file often ends in a line break, which a variable would have lost. */
function tokenOf(where: string, given: unknown): string | undefined {
  if (given === undefined) return variable('TUTTI_TOKEN');
  const token = checkString(where, 'token', given).trim();
  if (token === '') throw invalid(`${where}: \`token\` is empty. Leave it out, or pass a secret.`);
  return token;
}

function timeoutOf(where: string, name: string, given: unknown, variableName: string, fallback: number): number {
  if (given !== undefined) return checkTimeout(where, name, given);
  const text = variable(variableName);
  if (text === undefined) return fallback;
  const ms = /^inf(inity)?$/i.test(text) ? Infinity : Number(text);
  return checkTimeout(where, variableName, Number.isNaN(ms) ? text : ms);
}

/** Checks a heap's size, or else TUTTI_HEAP_BYTES, which may end in a unit such as M, MB or MiB. All are powers of 1,024. */
export function heapBytesOf(where: string, given: unknown): number | undefined {
  if (given !== undefined) return checkInteger(where, 'heapBytes', given, MIN_HEAP_BYTES, MAX_HEAP_BYTES);
  const text = variable('TUTTI_HEAP_BYTES');
  if (text === undefined) return undefined;
  const [, digits, unit = ' '] = /^(.*?\d)\s*(?:([kmg])i?)?b?$/i.exec(text) ?? [];
  const bytes = Math.round(Number(digits) * 1024 ** ' kmg'.indexOf(unit.toLowerCase()));
  if (bytes >= MIN_HEAP_BYTES && bytes <= MAX_HEAP_BYTES) return bytes;
  throw invalid(`${where}: \`TUTTI_HEAP_BYTES\` must be a size from 32M to 4G, such as 512M, but is ${show(text)}.`);
}

/** Checks a choice of backends, or else TUTTI_BACKEND. `where` opens the message of an error. */
export function backendsOf(where: string, given: unknown): Settings['backends'] {
  const source = given === undefined ? 'TUTTI_BACKEND' : 'backend';
  const value = given === undefined ? (variable(source) ?? 'auto') : given;
  const list: unknown[] =
    typeof value === 'string' ? value.toLowerCase().split(/\s*,\s*/) : Array.isArray(value) ? value : [value];
  if (list.length === 1 && list[0] === 'auto') return 'auto';
  const isBackend = (one: unknown): boolean => {
    const { name, probe, open } = (one ?? {}) as Partial<Backend>;
    return (
      BACKEND_NAMES.includes(one as string) ||
      (typeof name === 'string' && typeof probe === 'function' && typeof open === 'function')
    );
  };
  if (list.length > 0 && list.every(isBackend)) return list as (string | Backend)[];
  const wrong = list.find((one) => !isBackend(one)) ?? value;
  throw invalid(
    `${where}: \`${source}\` must be auto, or one or more of ${BACKEND_NAMES.join(', ')} and Backend values, but has ${show(wrong)}.`,
  );
}

function rendezvousOf(where: string, given: unknown): string[] {
  const list: unknown[] = Array.isArray(given) ? given : [given];
  if (list.length === 0) throw invalid(`${where}: \`rendezvous\` is an empty list. Leave it out, or name an address.`);
  return list.map((one) => checkString(where, 'rendezvous', one));
}

function joinOf(where: string, given: unknown, unset: string): Settings['join'] {
  if (typeof given === 'boolean' || given === 'auto') return given;
  if (given !== undefined) throw invalid(`${where}: \`join\` must be true, false or 'auto', but is ${show(given)}.`);
  const text = variable('TUTTI_JOIN') ?? unset;
  if (/^(0|1|false|true|auto)$/i.test(text)) return /^a/i.test(text) ? 'auto' : /^[1t]/i.test(text);
  throw invalid(`${where}: \`TUTTI_JOIN\` must be 0, 1 or auto, but is ${show(text)}.`);
}

export function readSettings(where: string, given: unknown, known: ReadonlySet<string>, joinUnset = '0'): Settings {
  const options = checkOptions(where, given, known);
  const { backend, rank, size, rendezvous, token, timeoutMs, joinTimeoutMs, gpu, ticket, signal } = options;
  switchOf(where, 'TUTTI_SHARED_HEAP', true);
  const { elastic = switchOf(where, 'TUTTI_ELASTIC', false) } = options;
  if (typeof elastic !== 'boolean')
    throw invalid(`${where}: \`elastic\` must be true or false, but is ${show(elastic)}.`);
  const join = joinOf(where, options.join, joinUnset);
  return {
    backends: backendsOf(where, backend),
    rank: rank === undefined ? undefined : checkInteger(where, 'rank', rank, 0, MAX_RANKS - 1),
    size: size === undefined ? undefined : checkInteger(where, 'size', size, 1, MAX_RANKS),
    rendezvous: rendezvous === undefined ? undefined : rendezvousOf(where, rendezvous),
    token: tokenOf(where, token),
    network: networkOf(where, options.network),
    timeoutMs: timeoutOf(where, 'timeoutMs', timeoutMs, 'TUTTI_TIMEOUT_MS', 300_000),
    joinTimeoutMs: timeoutOf(where, 'joinTimeoutMs', joinTimeoutMs, 'TUTTI_JOIN_TIMEOUT_MS', 60_000),
    gpu: gpu === undefined ? undefined : checkCount(where, 'gpu', gpu),
    heapBytes: heapBytesOf(where, options.heapBytes),
    callStacks: switchOf(where, 'TUTTI_CALL_STACKS', false),
    ticket,
    elastic: elastic || join !== false,
    join,
    signal: signal === undefined ? undefined : checkSignal(where, signal),
    traceFolder: variable('TUTTI_TRACE_DIR'),
  };
}
