/** What core needs from its runtime. The package's `#platform` import picks Node's or the portable one. */
import type { Backend } from './backend/link.js';
import type { Machine } from './backend/machine.js';
import type { TraceFile } from './runtime/trace.js';
import type { SharingPart } from './backend/parts.js';
import type { Bootstrap } from './membership/bootstrap.js';
import type { ElasticPlatform } from './features/elastic/endpoint.js';
import type { LaunchPlan, RankOutcome } from './features/launch/launch.js';
import type { LauncherPort } from './features/launch/reports.js';
import type { PoolPlan } from './features/pool/options.js';
import type { PoolEvents, PoolRanks } from './features/pool/protocol.js';
import type { Settings } from './membership/settings.js';
import type { Registration, TicketParts } from './membership/ticket-parts.js';
import type { Ticket } from './membership/ticket.js';
import type { StatusPlatform } from './status/report.js';

export interface Platform {
  readonly env: Readonly<Record<string, string | undefined>>;
  readonly machine: Machine;
  readonly now: () => number;
  /** The time that this thread's event loop has spent idle. Where the runtime does not say, it is `now`. */
  readonly idleTime: () => number;
  /** Calls back after the event loop has turned. */
  readonly defer: (callback: () => void) => void;
  /** Calls back once the promise reactions that are due have run, and without a turn of the event loop. */
  readonly afterMicrotasks: (callback: () => void) => void;
  /** Copies between views of equal length that do not overlap. */
  readonly copy: (target: Uint8Array, source: Uint8Array) => void;
  /** Makes a buffer without zeroing it. It is absent, or returns undefined, where the runtime cannot do that. */
  readonly unzeroed?: (bytes: number) => ArrayBuffer | undefined;
  warn(message: string): void;
  /** `importBackend` and `importSharing` also look for their package from the URL `beside`. */
  importBackend(name: string, beside?: string): Promise<Backend>;
  importSharing(beside?: string): Promise<SharingPart>;
  /** Calls back, synchronously, as this thread ends: `clean` if without an error. */
  onExit(callback: (clean: boolean) => void): void;
  /** The ticket that a launcher gave this thread. */
  launcherTicket(): Ticket | undefined;
  /** Makes tickets that work once, and sees to it that their thread table marks each rank whose thread ends. */
  makeThreadGroup(size: number): TicketParts[];
  /** Present where a thread must register before it uses its ticket, so that its end can be noticed. */
  registerThread?(ticket: TicketParts): Promise<Registration>;
  /** Finds the other processes. Resolves to nothing where neither the options nor a launcher speak of any. */
  joinProcesses(settings: Settings): Promise<Bootstrap | undefined>;
  /** Marks the rank that the environment describes as this thread's, for the threads and processes that it starts. */
  takeRank?(): void;
  /** Whether the environment describes a rank that an ancestor has taken. */
  isRankInherited?(): boolean;
  /** Present where a running job can be joined. */
  elastic?(): Promise<ElasticPlatform>;
  launch(plan: LaunchPlan): Promise<RankOutcome[]>;
  startPool(plan: PoolPlan, events: PoolEvents): Promise<PoolRanks>;
  /** Runs this thread as a rank of a pool, until that closes. */
  servePool(port: LauncherPort, module: unknown, data: unknown): Promise<void>;
  openTrace(folder: string, rank: number): TraceFile;
  readonly status?: StatusPlatform;
}
