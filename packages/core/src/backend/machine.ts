/** What the machine and the runtime allow this process. */

/** A limit on memory, and the bytes that are left under it. */
export interface MemoryLimit {
  readonly name: string;
  readonly room: number;
  /** What helps where no heap fits, if it is more than raising the limit. */
  readonly remedy?: string;
}

/** A limit on processor time, which all the processes of a `group` share. */
export interface CpuQuota {
  readonly group: string;
  readonly cores: number;
}

/** What a backend must stay within. */
export interface Machine {
  /** How many threads can run at once without being throttled. */
  cores(): number;
  cpuQuota(): CpuQuota | undefined;
  /** The tightest one, if there is any. */
  memoryLimit(): MemoryLimit | undefined;
  mayStartThreads(): boolean;
  /** A function that yields this thread's core, where the runtime has one. */
  findGiveWay(): (() => void) | undefined;
}
