import { platform } from '#platform';
import { checkOptions, checkString, type Given } from '../../checks.js';
import { invalid, type TuttiError } from '../../errors.js';
import { MAX_RANKS, MAX_THREAD_RANKS } from '../../limits.js';
import { pack } from '../../data/objects/serialize.js';
import { messageOf, show } from '../../wording.js';
import { integer, TIMEOUT } from '../../values.js';
import { checkValue, settingOf, variable } from '../../variables.js';
import { countRanks, parseHostList, placeRanks, type Host } from './hosts.js';
import type { RankData } from './reports.js';
import { backendsOf, heapBytesOf, MODE } from '../../membership/settings.js';
import { unpack } from '../../data/objects/deserialize.js';

/** How many ranks `launch` starts, and how. */
export interface LaunchOptions {
  /** How many ranks to start. With `hosts` it may be left out, and every slot then gets a rank. */
  ranks?: number;
  /**
   * The hosts to start the ranks on, each with its number of slots, as in `'a:4,b:4'` or `['a:4', 'me@b:4']`. They are
   * reached by `ssh`, and need Node, the module and Tutti at the paths that those have here. The ranks are processes.
   */
  hosts?: string | readonly string[];
  /** The command that reaches a host, as a shell reads it, such as `'ssh -i key'`. */
  ssh?: string;
  /**
   * Whether ranks are threads or processes. The default is threads, or processes if the backend is `ucx` or `cuda`, or
   * if `auto` finds a GPU for each rank.
   */
  mode?: 'threads' | 'processes';
  /** The name of the backend, as for `init`. */
  backend?: string;
  /**
   * A value for the ranks. Each gets a structured clone of it, as the second argument of the module's default export.
   */
  data?: unknown;
  /** The timeout of each collective, not of the job. It may have a unit, as in `'30s'`. */
  timeoutMs?: number | string;
  /** The size of the heap, as for `init`. */
  heapBytes?: number | string;
}

export interface LaunchPlan extends Omit<LaunchOptions, 'hosts'> {
  readonly ranks: number;
  readonly hosts?: readonly Host[];
  readonly module: URL | string | (() => object);
  readonly mode: 'threads' | 'processes';
  readonly data: RankData;
  readonly timeoutMs?: number;
  readonly heapBytes?: number;
  /** The other ranks run on after one fails. */
  readonly keepGoing: boolean;
}

/** `first` marks the failure that the others most likely follow from. */
export type RankOutcome =
  { readonly value: unknown; readonly error?: undefined } | { readonly error: TuttiError; readonly first: boolean };

export const LAUNCH_OPTIONS: ReadonlySet<string> = new Set([
  'ranks',
  'hosts',
  'ssh',
  'mode',
  'backend',
  'data',
  'timeoutMs',
  'heapBytes',
]);

/** Whether `auto` would take cuda for this many ranks of one host. Its last rank needs the most GPUs. */
async function hasGpuForEach(ranks: number): Promise<boolean> {
  const last = ranks - 1;
  const member = {
    rank: last,
    size: ranks,
    localRank: last,
    gpu: last,
    placement: 'threads',
    automatic: true,
  } as const;
  try {
    const cuda = await platform.importBackend('cuda');
    return (await cuda.probe(member)).refused === undefined;
  } catch {
    // The ranks will pass it over too, and say why.
    return false;
  }
}

/**
 * The native backends are made for processes. Among threads over NCCL, a call of the driver's in one thread can wait for
 * another thread's GPU, and deadlock with its kernel.
 */
export async function defaultMode(
  ranks: number,
  backend = variable('TUTTI_BACKEND'),
): Promise<'threads' | 'processes'> {
  if (/^[\s,]*(ucx|cuda)\b/i.test(backend ?? '')) return 'processes';
  const isAuto = /^[\s,]*(auto\b|$)/i.test(backend ?? '');
  return isAuto && ranks > 1 && (await hasGpuForEach(ranks)) ? 'processes' : 'threads';
}

/**
 * Copies `data`, so that the caller may change it at once. For threads, the parts that `postMessage` carries well are left
 * to it. Deep values, errors and arrays from `alloc` are not among them.
 */
function dataOf(where: string, data: unknown, amongThreads: boolean): RankData {
  try {
    const { bytes, attached } = pack(data, amongThreads ? 'anything' : 'nothing');
    return { bytes, attached: structuredClone(attached), amongThreads };
  } catch (cause) {
    throw invalid(`${where}: the ranks cannot be started with this \`data\`: ${messageOf(cause)}`, cause);
  }
}

/** Where the ranks run. The mode is left open unless the options decide it. */
function placementOf(
  where: string,
  options: Given,
): Pick<LaunchPlan, 'ranks' | 'hosts' | 'ssh'> & Pick<LaunchOptions, 'mode'> {
  const mode = settingOf(where, 'mode', options.mode, MODE);
  if (options.hosts === undefined) {
    if (options.ssh !== undefined) throw invalid(`${where}: \`ssh\` needs \`hosts\`.`);
    return { ranks: checkValue(where, 'ranks', options.ranks, integer(1, MAX_THREAD_RANKS)), mode };
  }
  if (mode === 'threads') throw invalid(`${where}: ranks on \`hosts\` are processes, so leave out \`mode\`.`);
  const source = `${where}: \`hosts\``;
  const wanted = settingOf(where, 'ranks', options.ranks, integer(1, MAX_RANKS));
  const hosts = placeRanks(source, parseHostList(source, options.hosts), wanted);
  const ssh = options.ssh === undefined ? undefined : checkString(where, 'ssh', options.ssh);
  return { ranks: countRanks(hosts), hosts, ssh, mode: 'processes' };
}

export async function planOf(where: string, module: unknown, given: unknown, keepGoing: boolean): Promise<LaunchPlan> {
  if (typeof module !== 'string' && typeof module !== 'function' && !(module instanceof URL)) {
    throw invalid(
      `${where}: \`module\` must be a URL or a path, such as new URL('./job.js', import.meta.url), but is ${show(module)}.`,
    );
  }
  const options = checkOptions(where, given, LAUNCH_OPTIONS);
  const backend = options.backend === undefined ? undefined : checkString(where, 'backend', options.backend);
  backendsOf(where, backend);
  const { ranks, hosts, ssh, mode: named } = placementOf(where, options);
  let data = dataOf(where, options.data, named !== 'processes');
  const mode = named ?? (await defaultMode(ranks, backend));
  if (data.amongThreads && mode === 'processes') data = dataOf(where, unpack(data), false);
  return {
    module: module as LaunchPlan['module'],
    keepGoing,
    backend,
    ranks,
    hosts,
    ssh,
    mode,
    data,
    heapBytes: heapBytesOf(where, options.heapBytes),
    timeoutMs: settingOf(where, 'timeoutMs', options.timeoutMs, TIMEOUT),
  };
}

/**
 * Calls a module's default export as `(comm, data)` on each rank, and resolves to copies of the results in rank order.
 * The first failure ends the job. In a browser, `module` may be a function that makes a Worker which calls `serveRank`.
 */
export async function launch<T = unknown>(module: URL | string | (() => object), options: LaunchOptions): Promise<T[]> {
  const outcomes = await platform.launch(await planOf('launch', module, options, false));
  for (const outcome of outcomes) if (outcome.error !== undefined && outcome.first) throw outcome.error;
  return outcomes.map((outcome) => (outcome as { value: T }).value);
}

/** As `launch`, but the survivors of a failure run on, and each rank's outcome is given. */
export async function launchSettled<T = unknown>(
  module: URL | string | (() => object),
  options: LaunchOptions,
): Promise<PromiseSettledResult<T>[]> {
  const outcomes = await platform.launch(await planOf('launchSettled', module, options, true));
  return outcomes.map((outcome) =>
    outcome.error === undefined
      ? { status: 'fulfilled', value: outcome.value as T }
      : { status: 'rejected', reason: outcome.error },
  );
}
