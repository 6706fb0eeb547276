/** Works out this process's rank and its job's rendezvous, from the options, Tutti's variables and the launcher's. */
import { invalid } from '../../errors.js';
import { MAX_RANKS } from '../../limits.js';
import type { Settings } from '../settings.js';
import { integer } from '../../values.js';
import { checkValue, variable } from '../../variables.js';
import { parseRendezvous, parseRendezvousList, type Rendezvous } from '../../transport/node/address.js';
import { detectLauncher, type Launcher } from './launchers.js';
import { descendsFromRank } from './taken-rank.js';

/** One command of Tutti's own launcher. */
export interface Command {
  readonly id: string;
  /** A job on several hosts is started by several commands, and this is number `part` of `parts`. */
  readonly part: number;
  readonly parts: number;
  /** One command has started every part, by ssh, so they all have its `id`. */
  readonly isShared?: boolean;
  /** The folder in which ranks leave records for their replacements. */
  readonly records?: string;
}

export interface ProcessRank {
  readonly rank: number;
  readonly size: number;
  readonly localRank: number | undefined;
  /** An address, a file, or the id of a job that is all on this host. */
  readonly rendezvous: Rendezvous | { readonly job: string };
}

interface Found {
  readonly value: number;
  readonly source: string;
}

type Given = Pick<Settings, 'rank' | 'size' | 'rendezvous'>;

function findNumber(env: NodeJS.ProcessEnv, least: number, ...names: (string | undefined)[]): Found | undefined {
  const source = names.find((name) => name !== undefined && variable(name, env) !== undefined);
  if (source === undefined) return undefined;
  return { value: checkValue('init', source, variable(source, env), integer(least, MAX_RANKS - 1 + least)), source };
}

/** Reads the options, and the variables for what they leave out. */
function read(settings: Given, env: NodeJS.ProcessEnv): Readings {
  const launcher = detectLauncher(env);
  const rank =
    settings.rank === undefined
      ? findNumber(env, 0, 'TUTTI_RANK', launcher?.rank)
      : { value: settings.rank, source: 'rank' };
  const size =
    settings.size === undefined
      ? findNumber(env, 1, 'TUTTI_WORLD_SIZE', launcher?.size)
      : { value: settings.size, source: 'size' };
  const source = settings.rendezvous === undefined ? 'TUTTI_RENDEZVOUS' : 'rendezvous';
  const text = variable(source, env);
  const addresses = settings.rendezvous ?? (text === undefined ? undefined : [text]);
  const own = rank?.source === launcher?.rank ? launcher : undefined;
  const localRank = (): number | undefined =>
    findNumber(env, 0, rank?.source === 'TUTTI_RANK' ? 'TUTTI_LOCAL_RANK' : own?.localRank)?.value;
  return { launcher, own, rank, size, source, addresses, localRank };
}

interface Readings {
  readonly launcher: Launcher | undefined;
  /** The same launcher, if it is what gave this process its rank. */
  readonly own: Launcher | undefined;
  readonly rank: Found | undefined;
  readonly size: Found | undefined;
  /** The option or variable that `addresses` came from. */
  readonly source: string;
  readonly addresses: readonly string[] | undefined;
  readonly localRank: () => number | undefined;
}

/** What is known of a process that may join a running job. Such a process needs no rank. */
export interface JoinerRank {
  readonly rank?: number;
  readonly size?: number;
  readonly localRank?: number;
  readonly rendezvousList: Rendezvous[];
  /** It has one of the ranks that the job starts with. */
  readonly mayStart: boolean;
}

export function findJoinerRank(settings: Given, env: NodeJS.ProcessEnv): JoinerRank {
  const { rank, size, source, addresses = [], localRank } = read(settings, env);
  const mayStart = size !== undefined && (rank?.value ?? (size.value === 1 ? 0 : Infinity)) < size.value;
  const rendezvousList = parseRendezvousList(addresses, source);
  return { rank: rank?.value, size: size?.value, localRank: localRank(), rendezvousList, mayStart };
}

/** What has started this process. */
export interface Starter {
  /** Present under `tutti run` and `launch`. */
  readonly command: Command | undefined;
  /** The job's name, where every rank of it is sure to have the same. */
  readonly name: string | undefined;
  /** The launcher may start a replacement while the process that it replaces is still ending. */
  readonly mayOverlap: boolean;
}

export function findStarter(settings: Given, env: NodeJS.ProcessEnv): Starter {
  const { launcher, own, rank, size } = read(settings, env);
  const isOwnRank = rank?.source === 'TUTTI_RANK' && size?.source === 'TUTTI_WORLD_SIZE' && !descendsFromRank();
  const { command } = JSON.parse((isOwnRank && env.TUTTI_LAUNCHER_SETUP) || '{}') as { command?: Command };
  const startsAll = command !== undefined && (command.parts === 1 || command.isShared === true);
  const name = variable('TUTTI_JOB_ID', env) ?? (startsAll ? command.id : (own?.job(env) ?? own?.id?.(env)));
  return { command, name, mayOverlap: launcher?.mayOverlap === true };
}

/** Returns nothing for a world of one. */
export function findRank(settings: Given, env: NodeJS.ProcessEnv): ProcessRank | undefined {
  const { launcher, own, rank, size, source, addresses, localRank } = read(settings, env);
  if (size?.value === 1 && (rank?.value ?? 0) === 0) return undefined;
  if (rank === undefined || size === undefined) {
    const set = rank?.source ?? size?.source ?? (addresses === undefined ? undefined : source);
    if (set === undefined) return undefined;
    const missing = [
      !rank && `a rank (${launcher?.rank ?? 'TUTTI_RANK'})`,
      !size && `a size (${launcher?.size ?? 'TUTTI_WORLD_SIZE'})`,
    ];
    throw invalid(
      `init: \`${set}\` is set, so this process also needs ${missing.filter(Boolean).join(' and ')}. To run alone, unset it.`,
    );
  }
  if (rank.value >= size.value) {
    throw invalid(
      `init: \`${rank.source}\` is ${rank.value}, but \`${size.source}\` is ${size.value}. Ranks count from 0.`,
    );
  }

  const ranks = { rank: rank.value, size: size.value, localRank: localRank() };
  if (addresses !== undefined) return { ...ranks, rendezvous: parseRendezvousList(addresses, source)[0] };
  const job = own?.job(env);
  if (job !== undefined) return { ...ranks, rendezvous: { job } };
  const implied = own?.address?.(env);
  if (implied !== undefined) return { ...ranks, rendezvous: parseRendezvous(implied, "the launcher's address") };
  throw invalid(
    `init: rank ${rank.value} of ${size.value} does not know where to meet the others. ` +
      "Set TUTTI_RENDEZVOUS to tcp://host:port on rank 0's host, or to a file:///path that all ranks see.",
  );
}
