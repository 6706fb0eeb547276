/** The ranks of one job on this host, as threads or as processes. */
import { startProcesses } from './processes.js';
import { startThreads } from './threads.js';

/** What to start, and where its output and its endings go. */
export interface JobSpec {
  /** The path of the program that every rank runs. */
  readonly script: string;
  readonly args: readonly string[];
  readonly ranks: number;
  readonly mode: 'threads' | 'processes';
  /** Added to this process's environment. */
  readonly env: Readonly<Record<string, string | undefined>>;
  /** Where the job spans launchers, each with `ranks` ranks. */
  readonly nodes?: { readonly count: number; readonly index: number };
  readonly rendezvous?: string;
  /** Given to a script that is `rank-module.js`. */
  readonly assignment?: unknown;
  output(rank: number, stream: 'stdout' | 'stderr', bytes: Uint8Array): void;
  report?(rank: number, report: unknown): void;
  /** Called once for each rank, after all its output. */
  exited(rank: number, exit: Exit): void;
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
  /** Ends every rank. A process gets `signal` first, and is killed if it does not go. */
  stop(signal?: 'SIGINT' | 'SIGTERM' | 'SIGHUP'): void;
}

/** Starts every rank. */
export function startJob(spec: JobSpec): Job {
  return spec.mode === 'threads' ? startThreads(spec) : startProcesses(spec);
}
