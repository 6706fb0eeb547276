import { statSync } from 'node:fs';
import { resolve } from 'node:path';
import { expandHome, integer, LIMIT, MAX_RANKS, NETWORK, SECONDS } from '@tutti/core/launcher';
import { InvalidArgumentError, type Command } from 'commander';
import { MOST_RANKS, parserOf, RANKS_FLAG, withModeFlags } from '../values.js';
import { withInput } from './input.js';
import { placementOf, type PlacementFlags } from './placement.js';
import { supervise } from './supervise.js';

interface Flags extends PlacementFlags {
  readonly keepGoing?: boolean;
  readonly maxRestarts?: number;
  readonly tagOutput?: boolean;
  /** In milliseconds. */
  readonly grace?: number;
  readonly network?: string;
  readonly env?: Readonly<Record<string, string>>;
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

Eight ranks on two hosts that ssh reaches, with this folder on both:
  tutti run --hosts first:4,second:4 train.ts

The same without ssh, with the same secret in TUTTI_TOKEN on both:
  first$  tutti run -n 4 --nnodes 2 --node-rank 0 --rendezvous tcp://first:29500 train.ts
  second$ tutti run -n 4 --nnodes 2 --node-rank 1 --rendezvous tcp://first:29500 train.ts

Two more ranks for that job, if it accepts joining ranks:
  third$  tutti run -n 2 --join --rendezvous tcp://first:29500 train.ts`;

const RANKS = {
  ...integer(1, MAX_RANKS),
  wanted: `an integer from 1 to ${MOST_RANKS}, or to ${MAX_RANKS} with --hosts`,
};

const isFile = (path: string): boolean => statSync(path, { throwIfNoEntry: false })?.isFile() ?? false;

/** Reads `NAME=value`, or the name of one of this process's variables. */
function addVariable(text: string, earlier: Flags['env']): Flags['env'] {
  const [, name, given] = /^\s*([^=\s]+)\s*(?:=(.*))?$/s.exec(text) ?? [];
  if (name === undefined) throw new InvalidArgumentError('Write NAME or NAME=value.');
  const value = given ?? process.env[name];
  if (value === undefined) throw new InvalidArgumentError(`${name} is not set here. Write ${name}=value.`);
  return { ...earlier, [name]: value };
}

async function run(typed: string, args: string[], flags: Flags, command: Command): Promise<void> {
  const script = isFile(typed) ? typed : expandHome(typed.trim(), 'script');
  const { backend, maxRestarts, keepGoing = false, tagOutput = false } = flags;
  const placement = await placementOf(flags, command);
  if (!isFile(script)) command.error(`error: there is no script at ${resolve(script)}`);

  const env: Record<string, string> = { ...flags.env };
  if (backend !== undefined) env.TUTTI_BACKEND = backend;
  if (flags.network !== undefined) env.TUTTI_NETWORK = flags.network;
  if (placement.joins || maxRestarts !== undefined) env.TUTTI_JOIN = placement.joins ? '1' : 'auto';
  const spec = { ...placement, script: resolve(script), args, env, graceMs: flags.grace };
  const policy = { keepGoing, tagOutput, maxRestarts };
  process.exitCode = await (spec.hosts === undefined
    ? supervise(spec, policy)
    : withInput((input) => supervise({ ...spec, input }, policy)));
}

export function runCommand(program: Command): void {
  const command = program
    .command('run')
    .description('start N ranks of a script')
    .option(RANKS_FLAG, 'how many ranks to start on this host, or on all of --hosts; also -np', parserOf(RANKS));
  withModeFlags(command)
    .argument('<script>', 'the program that every rank runs, in JavaScript or TypeScript')
    .argument('[args...]', 'its arguments')
    .option(
      '--hosts <list>',
      'start the ranks on these hosts by ssh, each with its number of slots: a:4,b:4',
      (text, earlier: string[] = []) => [...earlier, text],
    )
    .option('--hostfile <file>', "the same from a file, in Open MPI's or MPICH's syntax")
    .option('--ssh <command>', "the command that reaches a host, such as 'ssh -i key' (default: ssh)")
    .option('-x, --env <name[=value]>', 'give every rank this variable; may be repeated', addVariable)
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
