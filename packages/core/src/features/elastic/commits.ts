/** The copy of the state that `elastic` goes back to. */
import { platform } from '#platform';
import { contextOf } from '../communicator/communicator.js';
import type { Communicator } from '../communicator/types.js';
import { invalid, TuttiError } from '../../errors.js';
import { deserialize } from '../../data/objects/deserialize.js';
import { serialize } from '../../data/objects/serialize.js';
import { messageOf } from '../../wording.js';
import type { CommitStore } from './commit-store.js';
import { jobStateOf, type JobState } from './job-state.js';
import { screenJoiners } from './screening.js';
import { pause } from '../../membership/timing.js';

/** The number of a joiner's own initial state. Even a member's initial state counts as newer. */
const NONE = -1;

/** After a step that took longer than this, `commit` gives joiners time to connect. */
const LONG_STEP_MS = 100;

/** A rank whose store is due adds this to its count of joiners, so that `commit` still needs only one allreduce. */
const DUE = 2 ** 32;

/** The commit that a rank holds. */
export interface Holding {
  /**
   * The term rises to the next even number with each healing, and is odd once a commit has followed. A rank that was cut off may hold
   * a commit that the others never finished, and they may since have made another of the same number.
   */
  readonly term: number;
  readonly number: number;
  readonly length: number;
  /** The rank has been in the running job ever since it got that commit. */
  readonly isCurrent: boolean;
}

/** The first rank to hold the newest commit. A rank that comes back to a running job gives way to those that stayed. */
export function newestOf(all: readonly Holding[]): number {
  const lead = (a: Holding, b: Holding): number =>
    Number(a.isCurrent) - Number(b.isCurrent) || a.term - b.term || a.number - b.number;
  return all.reduce((best, one, rank) => (lead(one, all[best]) > 0 ? rank : best), 0);
}

/**
 * Connecting takes several turns of a member's event loop, and a long synchronous step has only one. So the member waits for
 * a joiner that is on its way in, but never for over a quarter of the step, since a stranger can cause that too.
 */
async function serveJoiners({ queue }: JobState, stepMs: number): Promise<void> {
  const until = platform.now() + Math.min(stepMs / 4, 1000);
  // The event loop reads its sockets between two deferred callbacks.
  for (let turn = 0; turn < 2; turn++) await new Promise<void>(platform.defer);
  while (queue?.isActive && platform.now() < until) await pause(2);
}

function warnOfLoss(all: readonly Holding[], newest: Holding, hasStore: boolean): void {
  const from = hasStore ? 'its newest checkpoint, if it has one' : 'the beginning';
  if (newest.number === NONE)
    platform.warn(`elastic: every rank that had the state has been lost, so the job starts again from ${from}.`);
  else if (!newest.isCurrent && all.some(({ number }) => number === NONE))
    platform.warn(
      `elastic: the job goes on from commit ${newest.number}, which ranks that were cut off have kept. Those that were lost may have got further.`,
    );
}

export class Commits {
  /** 0 is the state at the start. */
  number = NONE;
  /** What `commit` rejects with, to end the body, when joiners are waiting. */
  readonly arrival = new TuttiError(
    'ERR_ABORTED',
    'commit: joining ranks are waiting, so elastic ends this run of its body and starts another. Let this error pass.',
  );
  /** See `Holding`. */
  isCurrent = false;
  private term = NONE;
  private bytes!: Uint8Array;

  constructor(
    private readonly save: () => unknown,
    private readonly onRestore: (saved: unknown) => unknown,
    readonly store?: CommitStore,
  ) {}

  get holding(): Holding {
    return { term: this.term, number: this.number, length: this.bytes.length, isCurrent: this.isCurrent };
  }

  /** Saves the state. It is kept as bytes, since `structuredClone` would share an array from `alloc` and not copy it. */
  keep(save = this.save): Promise<void> | void {
    const take = (state: unknown): void => {
      try {
        this.bytes = serialize(state);
      } catch (cause) {
        throw invalid(`elastic: what \`save\` returned cannot be cloned: ${messageOf(cause)}`, cause);
      }
      if (!this.isCurrent) return;
      this.number++;
      this.term |= 1;
    };
    const state = save();
    return state instanceof Promise ? state.then(take) : take(state);
  }

  /** The state that has been kept is that of a job which starts now. */
  begin(): void {
    this.number = 0;
    this.term = 0;
    this.isCurrent = true;
  }

  /** The `commit` for one run of the body. */
  committer(comm: Communicator): () => Promise<void> {
    const context = contextOf(comm);
    const job = jobStateOf(context);
    let lastAt = platform.now();
    return async () => {
      if (context.closing !== undefined) throw new TuttiError('ERR_CLOSED', 'commit: its run of the body has ended.');
      // After a failure, the state may hold half of a step.
      if (comm.error !== undefined) throw comm.error;
      const kept = this.keep();
      if (kept !== undefined) await kept;
      const isDue = this.store !== undefined && (await this.store.isDue());
      const stepMs = platform.now() - lastAt;
      if (stepMs > LONG_STEP_MS) await serveJoiners(job, stepMs);
      const sum = await comm.allReduce(job.waiting + (isDue ? DUE : 0), { label: 'commit' });
      if (sum >= DUE) await this.writeToStore();
      if (sum % DUE > 0 && (await screenJoiners(job, context)) > 0) throw this.arrival;
      lastAt = platform.now();
    };
  }

  /** Gives every rank the newest commit. `all` is what each holds, and `root` the rank that has the newest. */
  async share(comm: Communicator, all: readonly Holding[], root: number): Promise<void> {
    const { term, number, length } = all[root];
    if (comm.rank === 0) warnOfLoss(all, all[root], this.store !== undefined);
    const isCommon = term % 2 === 1 && all.every((one) => one.term === term && one.number === number);
    if (!isCommon)
      this.bytes = await comm.broadcast(comm.rank === root ? this.bytes : new Uint8Array(length), { root });
    this.number = Math.max(number, 0);
    this.term = (Math.max(0, ...all.map((one) => one.term)) | 1) + 1;
    this.isCurrent = true;
  }

  /** Starts to store the newest commit, if there is a store and a commit. Every rank must call it. */
  async writeToStore(): Promise<void> {
    if (this.number > 0) await this.store?.write(deserialize(this.bytes), this.number);
  }

  /**
   * Opens the store on the ranks that have one, of which `root` is the first. A job that has made no commit takes the
   * store's newest as its first. Resolves to whether it has.
   */
  async openStore(comm: Communicator, root: number): Promise<boolean> {
    const group = await comm.split({ color: this.store === undefined ? null : 0 });
    const found = await this.store?.open(group!, this.number === 0);
    if (found !== undefined) await this.keep(() => found.state);
    // A rank without a store, such as a page, cannot see how the loading goes. The others watch it, and fail the job.
    const limits = this.store === undefined ? { timeoutMs: Infinity } : {};
    const length = await comm.broadcast(found === undefined ? 0 : this.bytes.length, { root, ...limits });
    if (length === 0) return false;
    this.bytes = await comm.broadcast(comm.rank === root ? this.bytes : new Uint8Array(length), { root });
    this.number = 1;
    this.term |= 1;
    return true;
  }

  async restore(): Promise<void> {
    await this.onRestore(deserialize(this.bytes));
  }
}
