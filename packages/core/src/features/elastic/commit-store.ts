/** How `elastic` keeps commits beyond the ranks' memory. `@tutti/checkpoint` has the store that writes them to disk. */
import type { Communicator } from '../communicator/types.js';

/** What `checkpointAt` of `@tutti/checkpoint` returns. Its methods are for `elastic` alone. */
export interface CommitStore {
  /**
   * A collective of the ranks that have a store, before each run of the body. With `loads`, it gives their rank 0 the
   * newest state in the store, if there is one.
   */
  open(comm: Communicator, loads: boolean): Promise<{ state: unknown } | undefined>;
  /** Called at each commit. `read` makes a copy of that commit, at any later time. */
  committed(read: () => unknown): Promise<void> | void;
  /** Waits for what is being written. With `writesLast`, it stores the latest commit too. */
  finish(writesLast: boolean): Promise<void>;
}
