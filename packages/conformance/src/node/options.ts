/** The arguments of `checkBackend`, checked. */
import { statSync } from 'node:fs';
import { resolve } from 'node:path';
import { fileURLToPath } from 'node:url';
import { inspect } from 'node:util';
import { TuttiError, type Backend } from '@tutti/core';
import { SCENARIO_NAMES } from '../suite/index.js';

/** Where a world's ranks run: all in one thread, each in a thread of its own, or each in a process of its own. */
export type Mode = 'thread' | 'threads' | 'processes';

/** Which worlds to check, and how. */
export interface CheckOptions {
  /** How many ranks each world has. The default is 1 and 3. */
  sizes?: readonly number[];
  /**
   * The modes to check. The default is every mode that the backend's `probe` accepts. A `Backend` that is passed as a
   * value, and not as a module, can be checked only in `'thread'`.
   */
  modes?: readonly Mode[];
  /** Runs only the scenarios whose names match. A string is read as a regular expression that ignores case. */
  only?: string | RegExp;
  /** Leaves out the scenarios whose names match. */
  skip?: string | RegExp;
  /** Which of a module's exports is the backend. By default its default export, or else its only `Backend`. */
  exportName?: string;
  /** The time limit of each scenario, in milliseconds. The default is 60,000. Each collective gets a third of it. */
  timeoutMs?: number;
  /** Stops after this many failures. The default is 5, and `Infinity` never stops. */
  maxFailures?: number;
  /** Gets each piece of the report's text as soon as it is known. */
  print?: (text: string) => void;
}

export interface Plan extends Required<Pick<CheckOptions, 'timeoutMs' | 'maxFailures' | 'print'>> {
  /** A value, or the path of a module. */
  readonly backend: Backend | string;
  readonly exportName: string | undefined;
  readonly names: readonly string[];
  readonly worlds: readonly WorldPlan[];
}

export interface WorldPlan {
  readonly mode: Mode;
  readonly size: number;
  /** Whether the backend may refuse this world without failing, which it may unless the mode was asked for by name. */
  readonly mayRefuse: boolean;
}

const MODES: readonly Mode[] = ['thread', 'threads', 'processes'];
const KNOWN = ['sizes', 'modes', 'only', 'skip', 'exportName', 'timeoutMs', 'maxFailures', 'print'];
const MAX_RANKS = 1024;

export const invalid = (message: string): TuttiError => new TuttiError('ERR_INVALID_ARGUMENT', message);

export function isBackend(value: unknown): value is Backend {
  const { name, probe, open } = (value ?? {}) as Partial<Backend>;
  return typeof name === 'string' && typeof probe === 'function' && typeof open === 'function';
}

function demand(fits: boolean, name: string, must: string, value: unknown): void {
  if (!fits)
    throw invalid(`\`${name}\` must be ${must}, but is ${inspect(value, { depth: 1, breakLength: Infinity })}.`);
}

const isListOf = (list: unknown, fits: (item: never) => boolean): boolean =>
  Array.isArray(list) && list.length > 0 && (list as never[]).every(fits);

function pathOf(module: string | URL): string {
  const isUrl = module instanceof URL || module.startsWith('file:');
  demand(!isUrl || String(module).startsWith('file:'), 'backend', 'a file', String(module));
  const path = isUrl ? fileURLToPath(module) : resolve(module);
  if (statSync(path, { throwIfNoEntry: false })?.isFile()) return path;
  throw invalid(`there is no file ${path}. Name the module that exports the backend.`);
}

function matching(name: string, pattern: string | RegExp): string[] {
  demand(typeof pattern === 'string' || pattern instanceof RegExp, name, 'a string or a RegExp', pattern);
  let expression: RegExp;
  try {
    expression = typeof pattern === 'string' ? new RegExp(pattern.trim(), 'i') : pattern;
  } catch (error) {
    throw invalid(`\`${name}\` must be a regular expression. ${(error as Error).message}`);
  }
  const names = SCENARIO_NAMES.filter((scenario) => scenario.search(expression) >= 0);
  if (names.length > 0) return names;
  throw invalid(
    `\`${name}\` is ${inspect(pattern)}, which matches no scenario. \`tutti-conformance --list\` names them.`,
  );
}

export function namesOf({ only, skip }: CheckOptions): readonly string[] {
  const skipped = skip === undefined ? [] : matching('skip', skip);
  const names = (only === undefined ? SCENARIO_NAMES : matching('only', only)).filter(
    (name) => !skipped.includes(name),
  );
  if (names.length === 0) throw invalid('`skip` leaves no scenario to run.');
  return names;
}

function worldsOf(modes: readonly Mode[], sizes: readonly number[], named: readonly Mode[] = []): WorldPlan[] {
  const worlds = new Map<string, WorldPlan>();
  for (const wanted of modes) {
    for (const size of sizes) {
      // A single process has no peers to find, so core gives it the same placement as ranks that share a thread.
      const mode = wanted === 'processes' && size === 1 ? 'thread' : wanted;
      worlds.set(`${mode} ${size}`, { mode, size, mayRefuse: !named.includes(mode) });
    }
  }
  return [...worlds.values()];
}

export function planOf(backend: Backend | string | URL, options: CheckOptions = {}): Plan {
  const isModule = typeof backend === 'string' || backend instanceof URL;
  demand(
    isModule || isBackend(backend),
    'backend',
    "a module's path or URL, or have `name`, `probe` and `open`",
    backend,
  );
  demand(typeof options === 'object' && options !== null && !Array.isArray(options), 'options', 'an object', options);
  const unknown = Object.keys(options).find((name) => !KNOWN.includes(name));
  if (unknown !== undefined) throw invalid(`there is no option \`${unknown}\`. The options are ${KNOWN.join(', ')}.`);

  const { sizes = [1, 3], modes = isModule ? MODES : ['thread'], exportName } = options;
  const { timeoutMs = 60_000, maxFailures = 5, print = () => {} } = options;
  const isSize = (size: number): boolean => Number.isInteger(size) && size >= 1 && size <= MAX_RANKS;
  const isCount = maxFailures === Infinity || (Number.isInteger(maxFailures) && maxFailures > 0);
  demand(isListOf(sizes, isSize), 'sizes', `a list of whole numbers from 1 to ${MAX_RANKS}`, sizes);
  demand(
    isListOf(modes, (mode) => MODES.includes(mode)),
    'modes',
    `a list of ${MODES.join(', ')}`,
    modes,
  );
  demand(typeof timeoutMs === 'number' && timeoutMs > 0, 'timeoutMs', 'a number above 0', timeoutMs);
  demand(isCount, 'maxFailures', 'a whole number above 0, or Infinity', maxFailures);
  demand(
    exportName === undefined || (isModule && typeof exportName === 'string'),
    'exportName',
    "the name of a module's export",
    exportName,
  );
  demand(typeof print === 'function', 'print', 'a function', print);
  if (!isModule && modes.some((mode) => mode !== 'thread')) {
    throw invalid(
      "a Backend value cannot be sent to other threads or processes. Pass its module, such as new URL('./backend.js', import.meta.url).",
    );
  }
  return {
    ...{ exportName, timeoutMs, maxFailures, print },
    backend: isModule ? pathOf(backend) : backend,
    names: namesOf(options),
    worlds: worldsOf(modes, sizes, options.modes),
  };
}
