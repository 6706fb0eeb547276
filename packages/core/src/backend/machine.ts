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
  /** The same for processes that reach each other by loopback, and for those that see each other's ids. */
  readonly host: string;
  readonly pidSpace: string;
  readonly pid: number;
  /** With its id, this tells it from a later process. Absent where the system does not say. */
  readonly startedAt: string | undefined;
  /** The cores that it may run on, as a hexadecimal mask. */
  readonly cores: string | undefined;
  readonly quota: CpuQuota | undefined;
}

/** `stopped` is by a signal or a debugger. */
export type ProcessState = 'running' | 'stopped' | 'exited' | 'unknown';

/** What a backend must stay within. */
export interface Machine {
  /** How many threads can run at once without being throttled. */
  cores(): number;
  identity(): ProcessIdentity;
  /** This user's. */
  homeFolder(): string;
  stateOf(other: ProcessIdentity, own: ProcessIdentity): ProcessState;
  /** The tightest limit on this process's memory, if there is any. */
  memoryLimit(): MemoryLimit | undefined;
  mayStartThreads(): boolean;
  /** A function that yields this thread's core, where the runtime has one. */
  findGiveWay(): (() => void) | undefined;
}
