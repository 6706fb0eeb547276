/**
 * What a launcher and its agents say to each other. An agent is the process that the launcher starts on a host by ssh. It
 * starts that host's ranks and passes on what they do, and the launcher makes every decision. They talk over the agent's
 * standard input and output, so the launcher needs no address that the hosts can reach.
 */
import type { Address } from '../../../../backend/network.js';
import type { News } from '../../../../membership/news.js';
import type { Exit, JobSpec } from '../job.js';
import type { StreamName, Terminals } from '../output.js';
import type { World } from '../rank-processes.js';

/**
 * Starts the one line of text that a host prints before any message. The rest of the line is `READY`, or says what the host
 * lacks. Whatever comes before that line is from the login shell.
 */
export const GREETING = 'tutti-host: ';
export const READY = 'ready';

/** How often each side shows that it is alive. */
export const HEARTBEAT_MS = 1000;
/** An agent that has heard nothing for this many heartbeats kills its ranks. */
export const AGENT_PATIENCE = 15;
/** The launcher waits longer, so a host's ranks are dead by the time that it replaces them or ends. */
export const LAUNCHER_PATIENCE = 20;

/** What a host is told on its command line, which other users can read. */
export interface BootArguments {
  readonly folder: string;
  readonly script?: string;
  /** The path of core's package.json on the launcher's host, and what it says. */
  readonly manifest: string;
  readonly version: string;
  readonly leastNode: string;
  /** The bytes of the launcher's heartbeat, in hexadecimal. */
  readonly heartbeat: string;
}

export interface AgentJob {
  readonly spec: Pick<
    JobSpec,
    'script' | 'args' | 'ranks' | 'env' | 'resourceLimits' | 'rendezvous' | 'restarts' | 'graceMs'
  >;
  readonly launched?: Omit<NonNullable<JobSpec['launched']>, 'program'>;
  readonly world: World;
  readonly flags: readonly string[];
  readonly terminals: Terminals;
}

/** The requests by which the launcher finds a rendezvous. Each gets one `answer`. */
export interface Requests {
  /** Returns the host's identity, and its addresses with the likeliest first. */
  describe(): { readonly identity: string; readonly addresses: readonly string[] };
  /** Claims a free port, and listens on it for `reach`. */
  listen(token: string): Promise<number>;
  /** Resolves to why the listener at that address cannot be reached, or to nothing if it can. */
  reach(address: Address, token: string): Promise<string | undefined>;
  /** Stops listening, so that a rank can. */
  release(): void;
}

export type ToAgent =
  | { readonly type: 'request'; readonly name: keyof Requests; readonly args: readonly unknown[] }
  | { readonly type: 'job'; readonly job: AgentJob }
  | { readonly type: 'run'; readonly rank: number; readonly localRank: number; readonly env?: JobSpec['env'] }
  | { readonly type: 'send'; readonly rank: number; readonly message: unknown }
  | { readonly type: 'kill'; readonly rank: number }
  | { readonly type: 'stop' | 'interrupt' | 'signal'; readonly signal: NodeJS.Signals }
  /** Rank 0's input. Without bytes, it has ended. */
  | { readonly type: 'input'; readonly bytes?: Uint8Array }
  /** The launcher's reader has taken this much more output. */
  | { readonly type: 'credit'; readonly name: StreamName; readonly bytes: number }
  /** Every rank of the job has ended. */
  | { readonly type: 'close'; readonly hasFailed: boolean };

export type FromAgent =
  | { readonly type: 'heartbeat' | 'wants-input' }
  | { readonly type: 'answer'; readonly value: unknown }
  /** The agent cannot go on. */
  | { readonly type: 'failed'; readonly why: string }
  | { readonly type: 'output'; readonly rank: number; readonly name: StreamName; readonly bytes: Uint8Array }
  | { readonly type: 'report'; readonly rank: number; readonly report: unknown }
  | { readonly type: 'heard'; readonly rank: number; readonly news: News }
  | { readonly type: 'exited'; readonly rank: number; readonly exit: Exit }
  | { readonly type: 'killed'; readonly ranks: readonly number[] };
