/** `init`'s options, checked, with the environment filling in what they leave out. */
import type { Backend } from '../backend/link.js';
import { checkOptions, checkSignal, checkString, type Given } from '../checks.js';
import { invalid } from '../errors.js';
import { MAX_HEAP_BYTES, MAX_RANKS, MIN_HEAP_BYTES } from '../limits.js';
import { byteSize, choice, integer, SWITCH, TIMEOUT, type Kind } from '../values.js';
import { pathVariable, settingOf, switchOf, variable } from '../variables.js';
import { show } from '../wording.js';
import type { Gateway } from './options.js';

export interface Settings {
  readonly backends: 'auto' | readonly (string | Backend)[];
  /** The rank, size and rendezvous come from the options alone. `node/environment.ts` reads the variables for them. */
  readonly rank: number | undefined;
  readonly size: number | undefined;
  readonly rendezvous: readonly string[] | undefined;
  readonly token: string | undefined;
  readonly network: 'untrusted' | 'trusted';
  readonly timeoutMs: number;
  readonly joinTimeoutMs: number;
  readonly gpu: number | undefined;
  readonly heapBytes: number | undefined;
  readonly callStacks: boolean;
  readonly ticket: unknown;
  readonly elastic: boolean;
  readonly join: boolean | 'auto';
  /** Present on a visitor, whose `join` is then true. */
  readonly gateway: Gateway | undefined;
  readonly signal: AbortSignal | undefined;
  readonly traceFolder: string | undefined;
}

/** The built-in backends, best first. */
export const BACKEND_NAMES = ['cuda', 'ucx', 'wasm-cpu'];

/** What a user may say of the network between the hosts. */
export const NETWORK: Kind<Settings['network']> = choice(['untrusted', 'trusted']);

/** How a launcher runs its ranks. */
export const MODE: Kind<'threads' | 'processes'> = choice(['threads', 'processes']);

const HEAP_SIZE = byteSize('a size from 32M to 4G, such as 512M', MIN_HEAP_BYTES, MAX_HEAP_BYTES);

const JOIN: Kind<Settings['join']> = {
  wanted: `auto, ${SWITCH.wanted}`,
  read: (given) => choice(['auto']).read(given) ?? SWITCH.read(given),
};

/** A token that was read from a file often ends in a line break, so it is trimmed, as a variable is. */
function tokenOf(where: string, given: unknown): string | undefined {
  if (given === undefined) return variable('TUTTI_TOKEN');
  const token = checkString(where, 'token', given).trim();
  if (token === '') throw invalid(`${where}: \`token\` is empty. Leave it out, or pass a secret.`);
  return token;
}

/** Checks a heap's size, or else TUTTI_HEAP_BYTES. */
export function heapBytesOf(where: string, given: unknown): number | undefined {
  return settingOf(where, 'heapBytes', given, HEAP_SIZE, 'TUTTI_HEAP_BYTES');
}

/** Checks a choice of backends, or else TUTTI_BACKEND. `where` opens the message of an error. */
export function backendsOf(where: string, given: unknown): Settings['backends'] {
  const source = given === undefined ? 'TUTTI_BACKEND' : 'backend';
  const value = given === undefined ? (variable(source) ?? 'auto') : given;
  const names = choice(['auto', ...BACKEND_NAMES]);
  const namesIn = (text: string): string[] =>
    text.split(/[\s,]+/).flatMap((one) => (one ? [names.read(one) ?? one] : []));
  const list = [value].flat().flatMap((one: unknown) => (typeof one === 'string' ? namesIn(one) : [one]));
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

/** Checks `join`, or else TUTTI_JOIN. */
export function joinOf(where: string, given: unknown): Settings['join'] | undefined {
  return settingOf(where, 'join', given, JOIN, 'TUTTI_JOIN');
}

/** Returns `join`, if that is a gateway. */
function gatewayOf(where: string, options: Given): Gateway | undefined {
  const { join } = options;
  // A string has a `search` too.
  if (typeof join !== 'object' || typeof (join as { search?: unknown } | null)?.search !== 'function') return undefined;
  const misplaced = ['rank', 'size', 'rendezvous', 'token', 'network', 'ticket'].find(
    (name) => options[name] !== undefined,
  );
  if (misplaced !== undefined)
    throw invalid(
      `${where}: a rank that joins through a gateway takes no \`${misplaced}\`. Only the gateway needs to know the job.`,
    );
  return join as Gateway;
}

export function readSettings(where: string, given: unknown, known: ReadonlySet<string>, joinUnset = '0'): Settings {
  const options = checkOptions(where, given, known);
  const { backend, rank, size, rendezvous, token, timeoutMs, joinTimeoutMs, gpu, ticket, signal } = options;
  switchOf(where, 'TUTTI_SHARED_HEAP', true);
  const elastic = settingOf(where, 'elastic', options.elastic, SWITCH, 'TUTTI_ELASTIC') ?? false;
  const gateway = gatewayOf(where, options);
  const join = gateway !== undefined || (joinOf(where, options.join) ?? JOIN.read(joinUnset)!);
  return {
    backends: backendsOf(where, backend),
    rank: settingOf(where, 'rank', rank, integer(0, MAX_RANKS - 1)),
    size: settingOf(where, 'size', size, integer(1, MAX_RANKS)),
    rendezvous: rendezvous === undefined ? undefined : rendezvousOf(where, rendezvous),
    token: tokenOf(where, token),
    network: settingOf(where, 'network', options.network, NETWORK, 'TUTTI_NETWORK') ?? 'untrusted',
    timeoutMs: settingOf(where, 'timeoutMs', timeoutMs, TIMEOUT, 'TUTTI_TIMEOUT_MS') ?? 300_000,
    joinTimeoutMs: settingOf(where, 'joinTimeoutMs', joinTimeoutMs, TIMEOUT, 'TUTTI_JOIN_TIMEOUT_MS') ?? 60_000,
    gpu: settingOf(where, 'gpu', gpu, integer(0)),
    heapBytes: heapBytesOf(where, options.heapBytes),
    callStacks: switchOf(where, 'TUTTI_CALL_STACKS', false),
    ticket,
    elastic: elastic || join !== false,
    join,
    gateway,
    signal: signal === undefined ? undefined : checkSignal(where, signal),
    traceFolder: pathVariable('TUTTI_TRACE_DIR'),
  };
}
