import { statSync } from 'node:fs';
import { resolve } from 'node:path';
import {
  defaultMode,
  expandHome,
  integer,
  isRankInherited,
  joinOf,
  LIMIT,
  MAX_RANKS,
  NETWORK,
  parseRendezvousList,
  SECONDS,
  variable,
} from '@tutti/core/launcher';
import type { Command } from 'commander';
import { parserOf, withWorldFlags, type WorldFlags } from '../values.js';
import { supervise } from './supervise.js';

interface Flags extends WorldFlags {
  readonly keepGoing?: boolean;
  readonly maxRestarts?: number;
  readonly join?: boolean;
  readonly tagOutput?: boolean;
  /** In milliseconds. */
  readonly grace?: number;
  readonly nnodes?: number;
  readonly nodeRank?: number;
  readonly rendezvous?: string;
  readonly network?: string;
}

/** A hint for usage errors. A flag typed after the script goes to the script, which may be why one seems missing. */
const ORDER = 'Flags go before the script, as in: tutti run -n 4 train.ts\n';

const HELP = `
Everything after the script is passed to it. When a rank fails, the others are
stopped and the exit status is that rank's.

Examples:
  tutti run -n 4 train.ts --epochs 3           four threads on one heap: the fastest way
  tutti run -n 4 --mode processes train.ts     four processes
  tutti run -n 4 --keep-going train.ts         survivors may shrink() and finish
  tutti run -n 4 --max-restarts 3 train.ts     a lost rank is replaced; see elastic()

Eight ranks on two hosts, with the same secret in TUTTI_TOKEN on both:
  first$  tutti run -n 4 --nnodes 2 --node-rank 0 --rendezvous tcp://first:29500 train.ts
  second$ tutti run -n 4 --nnodes 2 --node-rank 1 --rendezvous tcp://first:29500 train.ts

Two more ranks for that job, if it accepts joining ranks:
  third$  tutti run -n 2 --join --rendezvous tcp://first:29500 train.ts`;

const isFile = (path: string): boolean => statSync(path, { throwIfNoEntry: false })?.isFile() ?? false;

async function run(typed: string, args: string[], flags: Flags, command: Command): Promise<void> {
  const script = isFile(typed) ? typed : expandHome(typed.trim(), 'script');
  const { ranks, backend, nnodes = 1, nodeRank = 0, keepGoing = false, tagOutput = false } = flags;
  const { maxRestarts, join = joinOf('run', undefined) === true && !isRankInherited() } = flags;
  const rendezvous = flags.rendezvous ?? (nnodes > 1 || join ? variable('TUTTI_RENDEZVOUS') : undefined);
  const mode = flags.mode ?? (nnodes > 1 || rendezvous !== undefined ? 'processes' : await defaultMode(ranks, backend));
  if (!isFile(script)) command.error(`error: there is no script at ${resolve(script)}`);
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

  if (rendezvous !== undefined) parseRendezvousList([rendezvous], '--rendezvous');

  const env: Record<string, string> = backend === undefined ? {} : { TUTTI_BACKEND: backend };
  if (flags.network !== undefined) env.TUTTI_NETWORK = flags.network;
  if (join || maxRestarts !== undefined) env.TUTTI_JOIN = join ? '1' : 'auto';
  const spec = {
    script: resolve(script),
    args,
    ranks,
    mode,
    env,
    rendezvous,
    joins: join,
    graceMs: flags.grace,
    nodes: { count: nnodes, index: nodeRank },
  };
  process.exitCode = await supervise(spec, { keepGoing, tagOutput, maxRestarts });
}

export function runCommand(program: Command): void {
  withWorldFlags(program.command('run').description('start N ranks of a script'))
    .argument('<script>', 'the program that every rank runs, in JavaScript or TypeScript')
    .argument('[args...]', 'its arguments')
    .option('--keep-going', 'let the others run on when a rank fails; exit 0 if some rank finishes well')
    .option('--max-restarts <N>', 'replace up to N lost ranks while the others live on', parserOf(LIMIT))
    .option('--join', 'add these ranks to the running job at --rendezvous')
    .option('--tag-output', "start each line of output with its rank's number")
    .option(
      '--grace <time>',
      'how long a process may take to end once the job is stopped (default: 30s)',
      parserOf(SECONDS),
    )
    .option('--nnodes <M>', 'how many hosts run this command, each with N ranks', parserOf(integer(1, 4096)))
    .option('--node-rank <K>', "this host's number, from 0", parserOf(integer(0, 4095)))
    .option('--rendezvous <url>', 'where the hosts meet: tcp://host:port on host 0, or a shared file:///path')
    .option(
      '--network <trust>',
      'trusted, if nobody else can read or write it: no encryption, and UCX or NCCL (default: untrusted)',
      parserOf(NETWORK),
    )
    .passThroughOptions()
    .configureOutput({ outputError: (text, write) => write(text.includes('required option') ? text + ORDER : text) })
    .addHelpText('after', HELP)
    .action(run);
}
