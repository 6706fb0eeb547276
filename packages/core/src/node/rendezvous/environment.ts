/** Works out this process's rank and where its job meets, from the options, Tutti's variables and the launcher's. */
import { checkInteger } from '../../checks.js';
import { invalid } from '../../errors.js';
import { MAX_RANKS } from '../../limits.js';
import type { Settings } from '../../start/settings.js';
import { variable } from '../../variables.js';
import { parseRendezvous, type Rendezvous } from './address.js';
import { detectLauncher } from './launchers.js';

export interface Placing {
  readonly rank: number;
  readonly size: number;
  readonly localRank: number | undefined;
  /** An address, or the id of a job that is all on this host. */
  readonly meeting: Rendezvous | { readonly job: string };
}

interface Found {
  readonly value: number;
  readonly source: string;
}

/** Returns nothing for a world of one. */
export function placeProcess(
  settings: Pick<Settings, 'rank' | 'size' | 'rendezvous'>,
  env: NodeJS.ProcessEnv,
): Placing | undefined {
  const launcher = detectLauncher(env);
  const find = (
    option: string,
    given: number | undefined,
    least: number,
    ...names: (string | undefined)[]
  ): Found | undefined => {
    if (given !== undefined) return { value: given, source: option };
    const source = names.find((name) => name !== undefined && variable(name, env) !== undefined);
    if (source === undefined) return undefined;
    const text = variable(source, env)!;
    return {
      value: checkInteger('init', source, /^\d+$/.test(text) ? Number(text) : text, least, MAX_RANKS - 1 + least),
      source,
    };
  };
  const rank = find('rank', settings.rank, 0, 'TUTTI_RANK', launcher?.rank);
  const size = find('size', settings.size, 1, 'TUTTI_WORLD_SIZE', launcher?.size);
  const source = settings.rendezvous === undefined ? 'TUTTI_RENDEZVOUS' : 'rendezvous';
  const address = settings.rendezvous ?? variable(source, env);

  if (size?.value === 1 && (rank?.value ?? 0) === 0) return undefined;
  if (rank === undefined || size === undefined) {
    const set = rank?.source ?? size?.source ?? (address === undefined ? undefined : source);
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

  const own = rank.source === launcher?.rank ? launcher : undefined;
  const localRank = find('', undefined, 0, rank.source === 'TUTTI_RANK' ? 'TUTTI_LOCAL_RANK' : own?.localRank)?.value;
  const placing = { rank: rank.value, size: size.value, localRank };
  if (address !== undefined) return { ...placing, meeting: parseRendezvous(address, source) };
  const job = own?.job(env);
  if (job !== undefined) return { ...placing, meeting: { job } };
  const implied = own?.address?.(env);
  if (implied !== undefined) return { ...placing, meeting: parseRendezvous(implied, "the launcher's address") };
  throw invalid(
    `init: rank ${rank.value} of ${size.value} does not know where to meet the others. ` +
      "Set TUTTI_RENDEZVOUS to tcp://host:port on rank 0's host, or to a file:///path that all ranks see.",
  );
}
