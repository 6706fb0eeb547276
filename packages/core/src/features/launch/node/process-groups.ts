/**
 * The processes of one job. Each rank leads a group of its own, as under mpirun and torchrun. A terminal's signal then
 * reaches it once, by way of the launcher, and what it has started can be ended with it.
 */
import { isMainThread } from 'node:worker_threads';
import type { JobSpec } from './job.js';
import { Reaper } from './reaper.js';

const IS_WINDOWS = process.platform === 'win32';
/**
 * Whether each rank gets a process group. That needs the main thread, which alone gets signals to pass on. On Windows,
 * a detached process would get a console of its own.
 */
export const HAS_GROUPS = isMainThread && !IS_WINDOWS;
/** The signals that a terminal sends to a whole process group, and so to a rank's children too. */
export const FROM_TERMINAL: readonly NodeJS.Signals[] = [
  'SIGINT',
  'SIGHUP',
  'SIGQUIT',
  'SIGBREAK',
  'SIGWINCH',
  'SIGSTOP',
  'SIGCONT',
];
const DEFAULT_GRACE_MS = 30_000;
/** A signal that repeats within this time is ignored, as npm passes on a Ctrl-C that its child has already had. */
const ECHO_MS = 500;
const LONGEST_TIMER_MS = 2 ** 31 - 1;

/** Signals a process, or a group by its negative id. Returns whether there was one. */
export function sendSignal(target: number, signal: NodeJS.Signals | 0): boolean {
  try {
    return process.kill(target, signal);
  } catch {
    return false;
  }
}

/** Ranks that the terminal's signals and this process's exit do not reach by themselves. */
interface Followers {
  signal(signal: NodeJS.Signals): void;
  killAll(): void;
}

const live = new Set<Followers>();
const signalAll = (signal: NodeJS.Signals): void => live.forEach((groups) => groups.signal(signal));

/** The process's listeners while any job runs. SIGTSTP needs its own, as a group with no terminal ignores it. */
const LISTENERS: Record<string, () => void> = {
  exit: () => live.forEach((groups) => groups.killAll()),
  ...(HAS_GROUPS && {
    SIGWINCH: () => signalAll('SIGWINCH'),
    SIGCONT: () => signalAll('SIGCONT'),
    SIGTSTP(): void {
      if (process.listenerCount('SIGTSTP') > 1) return;
      signalAll('SIGSTOP');
      process.kill(process.pid, 'SIGSTOP');
    },
  }),
};

/** Has the ranks suspended, resumed and ended with this process, until the returned function is called. */
export function followThisProcess(ranks: Followers): () => void {
  live.add(ranks);
  if (live.size === 1) for (const event in LISTENERS) process.on(event, LISTENERS[event]);
  return () => {
    live.delete(ranks);
    if (live.size === 0) for (const event in LISTENERS) process.off(event, LISTENERS[event]);
  };
}

export class ProcessGroups {
  /** By rank, the ids of the processes that are still running. */
  private readonly running = new Map<number, number>();
  /** Every process or group that may still have a member. */
  private readonly targets = new Set<number>();
  private readonly reaper: Reaper;
  private readonly stopFollowing: () => void;
  private killer: NodeJS.Timeout | undefined;
  private interruptedAt: number | undefined;
  isStopped = false;

  constructor(
    private readonly spec: JobSpec,
    folder: string | undefined,
  ) {
    this.reaper = new Reaper(folder);
    this.stopFollowing = followThisProcess(this);
  }

  started(rank: number, pid: number): void {
    this.running.set(rank, pid);
    this.targets.add(HAS_GROUPS ? -pid : pid);
    this.reaper.toggle(HAS_GROUPS ? -pid : pid);
  }

  exited(rank: number): void {
    const pid = this.running.get(rank);
    if (pid === undefined) return;
    this.running.delete(rank);
    // An empty group is forgotten at once, as the system may give its id to another.
    if (HAS_GROUPS && sendSignal(-pid, 0)) return;
    this.targets.delete(HAS_GROUPS ? -pid : pid);
    this.reaper.toggle(HAS_GROUPS ? -pid : pid);
  }

  signal(signal: NodeJS.Signals): void {
    // Windows gives Ctrl-C to every process of the console, and ends a process that is sent anything.
    if (IS_WINDOWS && FROM_TERMINAL.includes(signal)) return;
    for (const pid of this.running.values())
      sendSignal(HAS_GROUPS && FROM_TERMINAL.includes(signal) ? -pid : pid, signal);
  }

  stop(signal: NodeJS.Signals = 'SIGTERM'): void {
    if (this.isStopped) return;
    this.isStopped = true;
    this.signal(signal);
    const graceMs = Math.min(this.spec.graceMs ?? DEFAULT_GRACE_MS, LONGEST_TIMER_MS);
    this.killer = setTimeout(() => this.force(), graceMs).unref();
  }

  interrupt(signal: NodeJS.Signals): void {
    const now = performance.now();
    const isRepeated = this.interruptedAt === undefined ? this.isStopped : now > this.interruptedAt + ECHO_MS;
    if (isRepeated) return this.force();
    this.interruptedAt ??= now;
    this.stop(signal);
  }

  private force(): void {
    if (this.running.size > 0) this.spec.killed?.([...this.running.keys()]);
    this.killAll();
  }

  killAll(): void {
    for (const target of this.targets) sendSignal(target, 'SIGKILL');
  }

  /** Called once every rank has ended. If the job failed or was stopped, kills what the ranks have started. */
  async close(hasFailed: boolean): Promise<void> {
    clearTimeout(this.killer);
    if (this.isStopped || hasFailed) this.killAll();
    this.stopFollowing();
    await this.reaper.dismiss();
  }
}
