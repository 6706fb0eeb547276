/** The ranks of one job, as threads or processes of this host, or as processes of others. */
import type { Readable } from 'node:stream';
import type { ResourceLimits } from 'node:worker_threads';
import type { ErrorCode } from '../../../errors.js';
import type { InitOptions } from '../../init/init.js';
import type { News } from '../../../membership/news.js';
import type { Command } from '../../../membership/node/environment.js';
import type { Host } from '../hosts.js';
import { inheritedFlags, PRELUDE_FLAG } from './flags.js';
import { startOnHosts } from './hosts/job.js';
import type { RankOutput, Terminals } from './output.js';
import { startProcesses } from './processes.js';
import { flagsAndSetup } from './setup.js';
import { startThreads } from './threads.js';

/** What to start, and who is told of the ranks' output and exits. */
export interface JobSpec {
  /** The path of the user's program or module. */
  readonly script: string;
  readonly args: readonly string[];
  readonly ranks: number;
  readonly mode: 'threads' | 'processes';
  /** Added to this process's environment. A variable that is undefined is removed. */
  readonly env: Readonly<Record<string, string | undefined>>;
  /** Processes take only the sizes of the two generations. */
  readonly resourceLimits?: ResourceLimits;
  /** Present if the job spans several launchers, each of which starts `ranks` ranks. */
  readonly nodes?: { readonly count: number; readonly index: number };
  /** Present if this launcher starts the ranks on these hosts. `ranks` then counts those of all. */
  readonly hosts?: readonly Host[];
  /** The command that reaches a host, as a shell reads it. */
  readonly ssh?: string;
  readonly rendezvous?: string;
  /** The ranks join a job that is running. */
  readonly joins?: boolean;
  /** Lost ranks may be replaced by ranks that must find the same job. */
  readonly restarts?: boolean;
  /** Under `launch` and `spawn`, ranks run `program` and not `script`. It is a file or CommonJS text, and is given `assignment`. */
  readonly launched?: { readonly program: URL | string; readonly assignment: unknown; readonly isPool: boolean };
  /** Rank 0's standard input. Without it, a rank on this host has this process's, and one on another host has none. */
  readonly input?: Readable;
  readonly output: RankOutput;
  /** How long a process that has been stopped may take to end. 30 s by default. */
  readonly graceMs?: number;
  report?(rank: number, report: unknown): void;
  heard?(rank: number, news: News): void;
  /** Called once for each rank, after all its output. */
  exited(rank: number, exit: Exit): void;
  /** Called with the ranks that outlasted the grace period, just before they are killed. */
  killed?(ranks: readonly number[]): void;
}

/** How a rank ended. */
export interface Exit {
  readonly code: number | null;
  readonly signal?: string | null;
  /** What a thread threw, or why a process could not start. */
  readonly error?: unknown;
  /** The `TuttiError` that ended a process, as Node would have printed it. */
  readonly uncaught?: string;
  /** The code of the `TuttiError` that ended the rank, whether a thread or a process. */
  readonly errorCode?: ErrorCode;
  /** What has become of the rank's host, if that is why it ended. It finishes a sentence that starts with the rank. */
  readonly hostFailure?: string;
}

/** Ranks that have been started. */
export interface Job {
  /** Resolves once every rank has ended. Rejects if some host cannot start the job. */
  readonly ended: Promise<void>;
  /** Ends every rank. A process gets SIGTERM, and is killed if it outlasts the grace period. */
  stop(): void;
  /** As `stop`, but passes on a signal that this process has got. A later signal kills the ranks, unless it follows at once. */
  interrupt(signal: NodeJS.Signals): void;
  /** Passes a signal on to ranks that are processes. */
  signal(signal: NodeJS.Signals): void;
  /** Starts a replacement for a rank, unless the job is being stopped. Call it only from within `exited`. */
  replace(rank: number, env?: JobSpec['env']): void;
  /** Ends one rank by force. */
  readonly kill: (rank: number) => void;
  /** Sends a message to a rank of a pool. */
  readonly send: (rank: number, message: unknown, transfer: readonly object[]) => void;
  /** Delivers a thread's next message without the event loop, and returns whether there was one. */
  readonly poll?: () => boolean;
  /** Returns, for each rank of a pool, the options of `init` by which the ranks form a new world. */
  readonly regroup: () => InitOptions[] | Promise<InitOptions[]>;
}

/** What a rank learns before its program starts, as JSON in TUTTI_LAUNCHER_SETUP. */
export interface Setup {
  /** The path of tsx's package.json, if the rank is to load TypeScript. */
  readonly tsx: string | undefined;
  readonly terminals: Terminals;
  /** The file descriptor on which a process of `tutti run` sends its news and its uncaught error to the launcher. */
  readonly channel?: number;
  /** Identifies this launcher to ranks that are processes. */
  readonly command?: Command;
  /** Tells a rank that is a thread that the job had started before it did. */
  readonly isAfterStart?: boolean;
}

/** Starts every rank. */
export function startJob(spec: JobSpec): Job {
  // This process has the prelude's flag if it is itself a rank.
  const inherited = inheritedFlags().filter((flag) => flag !== PRELUDE_FLAG);
  if (spec.hosts !== undefined) return startOnHosts(spec, spec.hosts, inherited);
  const start = spec.mode === 'threads' ? startThreads : startProcesses;
  return start(spec, ...flagsAndSetup(spec, inherited));
}
