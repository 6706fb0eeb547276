/** Where the ranks of `tutti run` go, from its flags. */
import {
  countRanks,
  defaultMode,
  isRankInherited,
  joinOf,
  MAX_RANKS,
  parseHostList,
  parseRendezvousList,
  placeRanks,
  variable,
  type JobSpec,
} from '@tutti/core/launcher';
import type { Command } from 'commander';
import { MOST_RANKS, RANKS_FLAG, type WorldFlags } from '../values.js';
import { readHostfile } from './hostfile.js';

export interface PlacementFlags extends Partial<WorldFlags> {
  readonly hosts?: readonly string[];
  readonly hostfile?: string;
  readonly ssh?: string;
  readonly join?: boolean;
  readonly nnodes?: number;
  readonly nodeRank?: number;
  readonly rendezvous?: string;
}

type Placement = Pick<JobSpec, 'ranks' | 'mode' | 'nodes' | 'hosts' | 'ssh' | 'rendezvous' | 'joins'>;

const joins = ({ join }: PlacementFlags): boolean => join ?? (joinOf('run', undefined) === true && !isRankInherited());

function onHosts(flags: PlacementFlags, command: Command): Placement {
  const { hostfile, ssh, rendezvous } = flags;
  const flag = hostfile === undefined ? '--hosts' : '--hostfile';
  if (hostfile !== undefined && flags.hosts !== undefined) command.error('error: give --hosts or --hostfile, not both');
  if (flags.nnodes !== undefined || flags.nodeRank !== undefined)
    command.error(`error: ${flag} starts the job on every host, so leave out --nnodes and --node-rank`);
  if (joins(flags)) command.error(`error: --join adds the ranks of this host, so leave out ${flag}`);
  if (flags.mode === 'threads') command.error(`error: ${flag} needs --mode processes`);
  const entries = hostfile === undefined ? parseHostList(flag, flags.hosts) : readHostfile(hostfile);
  const hosts = placeRanks(hostfile ?? flag, entries, flags.ranks);
  return { ranks: countRanks(hosts), mode: 'processes', hosts, ssh, rendezvous, joins: false };
}

async function onThisHost(flags: PlacementFlags, command: Command): Promise<Placement> {
  const { ranks, backend, nnodes = 1, nodeRank = 0 } = flags;
  if (flags.ssh !== undefined) command.error('error: --ssh needs --hosts or --hostfile');
  if (ranks === undefined) command.error(`error: required option '${RANKS_FLAG}' not specified`);
  if (ranks > MOST_RANKS) command.error(`error: -n is ${ranks}, and one host takes from 1 to ${MOST_RANKS} ranks`);
  const join = joins(flags);
  const rendezvous = flags.rendezvous ?? (nnodes > 1 || join ? variable('TUTTI_RENDEZVOUS') : undefined);
  const mode = flags.mode ?? (nnodes > 1 || rendezvous !== undefined ? 'processes' : await defaultMode(ranks, backend));
  if (ranks * nnodes > MAX_RANKS)
    command.error(
      `error: ${nnodes} hosts of ${ranks} ranks make ${ranks * nnodes}, and a world has at most ${MAX_RANKS}`,
    );
  if (nodeRank >= nnodes)
    command.error(`error: --node-rank counts from 0, so it must be below --nnodes, which is ${nnodes}`);
  if (join && rendezvous === undefined)
    command.error("error: --join needs --rendezvous: the job's address or file, or a member's joinAddress");
  if (join && nnodes > 1) command.error('error: --join adds the ranks of this host, so leave out --nnodes');
  if (nnodes > 1 && (flags.nodeRank === undefined || rendezvous === undefined))
    command.error('error: --nnodes needs --node-rank and --rendezvous');
  if (mode === 'threads' && rendezvous !== undefined)
    command.error(`error: ${join ? '--join' : '--nnodes'} and --rendezvous need --mode processes`);
  return { ranks, mode, rendezvous, joins: join, nodes: { count: nnodes, index: nodeRank } };
}

export async function placementOf(flags: PlacementFlags, command: Command): Promise<Placement> {
  const hasHosts = flags.hosts !== undefined || flags.hostfile !== undefined;
  const placement = hasHosts ? onHosts(flags, command) : await onThisHost(flags, command);
  if (placement.rendezvous !== undefined) parseRendezvousList([placement.rendezvous], '--rendezvous');
  return placement;
}
