/**
 * `checkpointAt`, which keeps the commits of `elastic` on disk. The ranks check that they hold the same commit, and then
 * one of them writes it alone. The write needs no communicator, and goes on while the job heals.
 */
import { join } from 'node:path';
import type { CommitStore, Communicator } from '@tutti/core';
import { checkOptions, checkString, invalid, reasonOf, runSideCall, show, warn } from '@tutti/core/checkpointing';
import { exists, makeDraft, remove } from './disk/folder.js';
import { defaultJobName, findNewest, ownRuns, remember } from './disk/ownership.js';
import { load } from './load.js';
import { diskTimeoutOf, folderOf, keepOf, type DiskOptions } from './options.js';
import { Problem } from './problem.js';
import { save } from './save.js';
import { Snapshot } from './snapshot.js';
import { kindOf, Team, waitAtMost, type TeamSettings } from './team.js';

/** The options of `checkpointAt`. */
export interface CheckpointAtOptions extends DiskOptions {
  /** The least time between the starts of two writes, by default a minute. The last commit is written when the job ends. */
  everyMs?: number;
  /** How many of the newest checkpoints stay in the folder. The default is 2, and `Infinity` keeps all. */
  keep?: number;
  /**
   * The job's name. A folder whose newest checkpoint has another is refused. The default is `TUTTI_JOB_ID`, or else is made
   * of the script's path and its arguments.
   */
  job?: string;
}

const KNOWN = new Set(['everyMs', 'keep', 'job', 'diskTimeoutMs']);
/** A write advances only as the event loop turns, which a long step prevents. So a commit waits for it, for this share of the step. */
const WAITING_SHARE = 0.05;

class DiskStore implements CommitStore {
  /** The ranks of this run of the body. Their rank 0 writes. */
  private team: Team | undefined;
  private writing: Promise<void> | undefined;
  /** The number of the commit that is known to be on disk. */
  private written: number | undefined;
  private startedAt: number | undefined;
  private committedAt = 0;
  private longestWaitMs = 0;
  /** Another job has taken the folder, which ends this one. */
  private refusal: Error | undefined;

  constructor(
    private readonly settings: TeamSettings,
    private readonly everyMs: number,
    private readonly keep: number,
    private job: string | undefined,
  ) {}

  open(comm: Communicator, loads: boolean): Promise<{ state: unknown } | undefined> {
    const { settings } = this;
    return runSideCall(comm, { name: 'checkpointAt', signature: '' }, {}, async (side, timeoutMs) => {
      const team = new Team(settings, side, timeoutMs);
      // This team waits for work that watches the disk by itself.
      const patient = new Team({ ...settings, diskTimeoutMs: Infinity }, side, timeoutMs);
      await patient.each(() => this.writing);
      const all = await team.allGather({ runs: [...ownRuns], job: this.job });
      for (const run of all.flatMap(({ runs }) => runs)) ownRuns.add(run);
      // A rank that has joined may have another command line, and takes the name that the job has.
      this.job =
        all.find(({ job }) => job !== undefined)?.job ?? (await team.broadcast(defaultJobName(settings.folder)));
      await this.takeFolder(team, loads);
      const found = await patient.each(() => (loads && side.rank === 0 ? load(new Team(settings)) : undefined));
      this.team = new Team(settings, comm, timeoutMs);
      // What has been loaded becomes commit 1.
      this.written = found === undefined ? undefined : 1;
      this.committedAt = performance.now();
      this.startedAt ??= this.committedAt;
      this.longestWaitMs = Math.min(1000, timeoutMs / 4);
      return found;
    });
  }

  /** Checks that the folder is this job's, and that every rank sees it, since any of them may have to load it one day. */
  private async takeFolder(team: Team, isStart: boolean): Promise<void> {
    const { folder } = this.settings;
    let draft: string;
    try {
      draft = await team.first(async (watch) => {
        const newest = await findNewest(folder);
        if (newest?.origin !== undefined && newest.origin.job !== this.job) {
          const message =
            `${join(folder, newest.name)} is another job's. That one is named ${JSON.stringify(newest.origin.job)}, and this one ` +
            `${JSON.stringify(this.job)}. Give each job its own folder. To go on from it all the same, pass its name as \`job\`.`;
          throw new Problem(message, 'another job');
        }
        if (newest !== undefined && !isStart) await remember(folder, newest);
        return makeDraft(folder, (newest?.number ?? 0) + 1, watch);
      });
    } catch (error) {
      // A disk that is full or out of reach must not end a job that is running. Its next write will warn.
      if (isStart || kindOf(error) === 'another job' || team.comm?.error !== undefined) throw error;
      return;
    }
    const isSeen = await team.each(() => exists(join(folder, draft)));
    await team.first((watch) => remove(join(folder, draft), watch));
    await team.checkCommonFolder(isSeen);
  }

  isDue(): boolean | Promise<boolean> {
    if (this.refusal !== undefined) throw this.refusal;
    if (this.team!.rank > 0) return false;
    const now = performance.now();
    const waitMs = Math.min((now - this.committedAt) * WAITING_SHARE, this.longestWaitMs);
    const answer = (): boolean => {
      this.committedAt = performance.now();
      return this.writing === undefined && now - this.startedAt! >= this.everyMs;
    };
    return this.writing !== undefined && waitMs >= 1 ? waitAtMost(this.writing, waitMs).then(answer) : answer();
  }

  async write(state: unknown, number: number): Promise<void> {
    const team = this.team!;
    const snapshot = new Snapshot(this.settings.where, state, team.rank);
    await snapshot.compare(team, 'What `save` returns must be the same on every rank.');
    if (team.rank > 0) return;
    this.startedAt = performance.now();
    // Only the job's last commit comes while another is being written.
    const writing = Promise.resolve(this.writing).then(async () => {
      if (this.written !== number && this.refusal === undefined) await this.saveAlone(snapshot, number);
      if (this.writing === writing) this.writing = undefined;
    });
    this.writing = writing;
  }

  async finish(): Promise<void> {
    await this.writing;
    if (this.refusal !== undefined) warn(`the last commits are not on disk. ${reasonOf(this.refusal)}`);
  }

  /** It never rejects. After an error of the disk, a later commit is tried. */
  private async saveAlone(snapshot: Snapshot, number: number): Promise<void> {
    try {
      await save(new Team(this.settings), snapshot, this.keep, this.job);
      this.written = number;
    } catch (error) {
      if (kindOf(error) === 'another job') this.refusal = error as Error;
      else warn(`${reasonOf(error)} The commit is not on disk, and the job goes on.`);
    }
  }
}

/**
 * Makes the `checkpoint` option of `elastic`. The job's commits are then written to `folder` in the background, and a
 * job that starts goes on from the newest one there.
 */
export function checkpointAt(folder: string | URL, options?: CheckpointAtOptions): CommitStore {
  const where = 'checkpointAt';
  const { everyMs = 60_000, keep, job, diskTimeoutMs } = checkOptions(where, options, KNOWN);
  if (typeof everyMs !== 'number' || !(everyMs >= 0))
    throw invalid(`${where}: \`everyMs\` must be a number of milliseconds, but is ${show(everyMs)}.`);
  const settings = { where, folder: folderOf(where, folder), diskTimeoutMs: diskTimeoutOf(where, diskTimeoutMs) };
  return new DiskStore(
    settings,
    everyMs,
    keepOf(where, keep),
    job === undefined ? job : checkString(where, 'job', job),
  );
}
