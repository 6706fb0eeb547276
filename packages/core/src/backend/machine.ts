/** What the machine and the runtime allow this process. */

/** A limit on memory, and the bytes that are left under it. */
export interface MemoryLimit {
  readonly name: string;
  readonly room: number;
  /** Whether all the processes of the host draw on this same room. */
  readonly isHostWide?: boolean;
  /** What helps where no heap fits, if it is more than raising the limit. */
  readonly remedy?: string;
}

/** A limit on processor time, which all the processes of a `group` share. */
export interface CpuQuota {
  readonly group: string;
  readonly cores: number;
}

/** What tells a process from others, and what it may use. */
export interface ProcessIdentity {
  /**
   * `host` is the same for processes that reach each other by loopback, and `pidSpace` for those that see each other's
   * ids.
   */
  readonly host: string;
  readonly pidSpace: string;
  readonly pid: number;
  /**
   * The start time, which tells the process from a later one with the same id. Absent where the system does not say.
   */
  readonly startedAt: string | undefined;
  /** The cores that it may run on, as a hexadecimal mask. */
  readonly cores: string | undefined;
  readonly quota: CpuQuota | undefined;
}

/** A process is `stopped` if a signal or a debugger has stopped it. */
export type ProcessState = 'running' | 'stopped' | 'exited' | 'unknown';

/** What a backend must stay within. */
export interface Machine {
  /** How many threads can run at once without being throttled. */
  cores(): number;
  identity(): ProcessIdentity;
  /** The current user's home folder. */
  homeFolder(): string;
  stateOf(other: ProcessIdentity, own: ProcessIdentity): ProcessState;
  /** The tightest limit on this process's memory, if there is any. */
  memoryLimit(): MemoryLimit | undefined;
  mayStartThreads(): boolean;
  /** A function that yields this thread's core, where the runtime has one. */
  findGiveWay(): (() => void) | undefined;
}
