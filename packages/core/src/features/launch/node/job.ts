/** The ranks of one job on this host, as threads or as processes. */
import type { ResourceLimits } from 'node:worker_threads';
import type { InitOptions } from '../../init/init.js';
import type { News } from '../../../membership/news.js';
import type { Command } from '../../../membership/node/environment.js';
import { findLoader, isTsxFlag, type Loader } from './find-loader.js';
import { inheritedFlags, PRELUDE_FLAG } from './flags.js';
import type { Output, Terminals } from './output.js';
import { startProcesses } from './processes.js';
import { startThreads } from './threads.js';

/** What to start, and where its output and its endings go. */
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
  /** Where the job spans launchers, each with `ranks` ranks. */
  readonly nodes?: { readonly count: number; readonly index: number };
  readonly rendezvous?: string;
  /** The ranks join a job that is running. */
  readonly joins?: boolean;
  /** Lost ranks may be replaced by ranks that must find the same job. */
  readonly restarts?: boolean;
  /** Under `launch`: the program that ranks run in place of `script`, as a file or as CommonJS, and what it is given. */
  readonly launched?: { readonly program: URL | string; readonly assignment: unknown; readonly isPool: boolean };
  readonly output: Output;
  /** How long a process that has been stopped may take to end. 30 s by default. */
  readonly graceMs?: number;
  report?(rank: number, report: unknown): void;
  heard?(rank: number, news: News): void;
  /** Called once for each rank, after all its output. */
  exited(rank: number, exit: Exit): void;
  /** These ranks have been stopped and have not gone, and are now killed. */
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
}

/** Ranks that have been started. */
export interface Job {
  /** Resolves once every rank has ended. */
  readonly ended: Promise<void>;
  /** Ends every rank. A process gets SIGTERM, and is killed if it has not gone after the grace. */
  stop(): void;
  /** As `stop`, with a signal that this process has got. Another, unless it is an echo of that, kills the ranks. */
  interrupt(signal: NodeJS.Signals): void;
  /** Passes a signal on to ranks that are processes. */
  signal(signal: NodeJS.Signals): void;
  /** From within `exited`: starts a new rank in that one's place, unless the job is being stopped. */
  replace(rank: number, env?: JobSpec['env']): void;
  /** Ends one rank by force. */
  readonly kill: (rank: number) => void;
  /** For a pool's ranks, as `PoolRanks` describes them. */
  readonly send: (rank: number, message: unknown, transfer: readonly object[]) => void;
  readonly poll?: () => boolean;
  readonly regroup: () => InitOptions[];
}

/** What a rank learns before its program starts, as JSON in TUTTI_LAUNCHER_SETUP. */
export interface Setup {
  readonly loader: Loader | undefined;
  readonly terminals: Terminals;
  /** The descriptor by which a process hands its error to the launcher. */
  readonly errorsTo?: number;
  /** Among processes: this launcher. */
  readonly command?: Command;
  /** Among threads: the job had started before this thread did. */
  readonly isAfterStart?: boolean;
}

/** Starts every rank. */
export function startJob(spec: JobSpec): Job {
  // A rank may start ranks of its own.
  const inherited = inheritedFlags().filter((flag) => flag !== PRELUDE_FLAG);
  const loader = findLoader(spec.script, inherited, spec.launched !== undefined);
  const flags = loader === undefined ? inherited : inherited.filter((flag) => !isTsxFlag(flag));
  return (spec.mode === 'threads' ? startThreads : startProcesses)(spec, flags, {
    loader,
    terminals: spec.output.terminals,
  });
}
