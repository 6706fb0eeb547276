/** How `elastic` keeps commits beyond the ranks' memory. `@tutti/checkpoint` has the store that writes them to disk. */
import type { Communicator } from '../communicator/types.js';

/** What `checkpointAt` of `@tutti/checkpoint` returns. Its methods are for `elastic` alone. */
export interface CommitStore {
  /**
   * Called before each run of the body, with a communicator of the ranks that have a store, which lasts for that run. With
   * `loads`, it gives their rank 0 the newest state in the store, if there is one.
   */
  open(comm: Communicator, loads: boolean): Promise<{ state: unknown } | undefined>;
  /** Called at each commit. If it says so on any rank, all of them call `write`. */
  isDue(): boolean | Promise<boolean>;
  /** Starts to store a commit, which has a number above 0. Collective. */
  write(state: unknown, number: number): Promise<void>;
  /** Waits for what is being stored. */
  finish(): Promise<void>;
}
