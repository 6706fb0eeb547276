/** The loop of `elastic`, from a rank's entering the job until it leaves. It runs the body, and heals the job after each loss or arrival. */
import { platform } from '#platform';
import { contextOf } from '../communicator/communicator.js';
import type { Communicator } from '../communicator/types.js';
import { TuttiError } from '../../errors.js';
import { close } from '../../runtime/close.js';
import type { Context } from '../../runtime/context.js';
import type { Settings } from '../../membership/settings.js';
import { newestOf, type Commits, type Holding } from './commits.js';
import { markFailureObserved } from './grow.js';
import { countMissing, type MemberAddress, type Identity, type Membership } from './identity.js';
import { jobStateOf } from './job-state.js';
import type { News } from '../../membership/news.js';

export type Body<Result> = (comm: Communicator, commit: () => Promise<void>) => Result | Promise<Result>;

/** After this many timeouts that lose no rank, with no commit between, trying again is taken to be of no use. */
const MOST_IDLE_TIMEOUTS = 3;
/**
 * How long a world that may not yet take the job up waits for the next of the ranks that it lacks. It then breaks up, so that
 * its ranks look again for the job, which may be running without them.
 */
const WAIT_FOR_MISSING_MS = 5000;

/** Returns an error and its chain of causes, since a library may have wrapped Tutti's error. */
function causesOf(thrown: unknown): unknown[] {
  const causes = new Set<unknown>();
  for (let one = thrown; one !== undefined && !causes.has(one); one = (one as Error | null)?.cause) causes.add(one);
  return [...causes];
}

export function noQuorumIn(thrown: unknown): TuttiError | undefined {
  return causesOf(thrown).find((cause): cause is TuttiError => (cause as TuttiError | null)?.code === 'ERR_NO_QUORUM');
}

const tellLauncher = async (news: News): Promise<void> => (await platform.elastic?.())?.tellLauncher(news);

const isLoss = (error: unknown): error is TuttiError =>
  error instanceof TuttiError && (error.code === 'ERR_PEER_LOST' || error.code === 'ERR_TIMEOUT');

export class Run<Result> {
  /** Communicators of earlier runs of the body, to close once every rank has left them. */
  private readonly stale = new Set<Context>();
  private outcome: { readonly result: Result } | undefined;
  /** Set when every rank throws the same error by itself, so that none has to fail the others. */
  private endsTogether = false;
  private readonly identity: Identity;
  /** The communicator on which the ranks last told each other who they are, and what they said. */
  private known: { readonly comm: Communicator; readonly all: readonly Membership[] } | undefined;
  /** The names of the ranks whose processes have ended since then. */
  private readonly ended = new Set<string>();
  /** Whether any rank has the option `checkpoint`. */
  private hasStores = false;
  private idleTimeouts = 0;
  private lossAtCommit = -1;

  constructor(
    private comm: Communicator,
    private readonly commits: Commits,
    private readonly minRanks: number,
    private readonly settings: Settings,
    private readonly body: Body<Result>,
  ) {
    this.identity = jobStateOf(contextOf(comm)).identity;
  }

  async run(): Promise<Result> {
    const { body } = this;
    const isJoiner = this.comm.parentRanks !== undefined;
    const isFirstStart = !isJoiner && !this.identity.isRestart;
    if (isFirstStart) this.commits.begin();
    let next: 'run' | 'share' | 'grow' | TuttiError = isFirstStart ? 'run' : 'share';
    if (!isJoiner && this.comm.size < this.minRanks) next = 'grow';
    for (;;) {
      try {
        markFailureObserved(contextOf(this.comm));
        if (next instanceof TuttiError && (await this.shrink(next))) return this.outcome!.result;
        if (next !== 'run' && next !== 'share') await this.grow(this.minRanks, this.settings.joinTimeoutMs);
        await (next === 'run' ? this.prepare(false) : this.share());
        this.outcome = { result: await body(this.comm, this.commits.committer(this.comm)) };
        await this.comm.barrier({ label: 'the end of the body of elastic' });
        await this.storeLastCommit();
        return this.outcome.result;
      } catch (thrown) {
        next = this.afterThrow(thrown);
      }
    }
  }

  /** A rank that has left could not take part in healing, so none leaves until all have got through this. */
  private async storeLastCommit(): Promise<void> {
    if (!this.hasStores) return;
    await this.commits.writeToStore();
    await this.comm.barrier({ label: 'the last checkpoint of elastic' });
  }

  /** Returns the loss to heal, or 'grow' if joiners are waiting. Any other error is thrown again. */
  private afterThrow(thrown: unknown): 'grow' | TuttiError {
    const causes = causesOf(thrown);
    if (noQuorumIn(thrown) !== undefined) throw thrown;
    const { error } = this.comm;
    const loss = error === undefined ? causes.find(isLoss) : isLoss(error) ? error : undefined;
    if (this.idleTimeouts >= MOST_IDLE_TIMEOUTS || (loss === undefined && !causes.includes(this.commits.arrival)))
      throw thrown;
    this.retire();
    // A peer may be waiting for this rank on any communicator that the body has made.
    if (loss !== undefined) for (const context of this.stale) context.fail(loss);
    return loss ?? 'grow';
  }

  /** Marks every open communicator as one to close once the job has healed. */
  private retire(): void {
    for (const context of contextOf(this.comm).session.openContexts()) {
      if (!this.stale.has(context)) markFailureObserved(context);
      this.stale.add(context);
    }
  }

  /** Resolves to whether every survivor had already returned from the body. */
  private async shrink(loss: TuttiError): Promise<boolean> {
    const { size } = this.comm;
    this.comm = await this.comm.shrink();
    this.noteEnded();
    markFailureObserved(contextOf(this.comm));
    const { number } = this.commits;
    this.idleTimeouts = this.comm.size < size ? 0 : number === this.lossAtCommit ? this.idleTimeouts + 1 : 1;
    this.lossAtCommit = number;
    if ((await this.comm.allReduce(Number(this.outcome === undefined))) === 0) return true;
    // This must follow the allreduce. A peer that was still in `shrink` would take this rank's end for a loss, and go on.
    if (this.idleTimeouts >= MOST_IDLE_TIMEOUTS) throw loss;
    this.outcome = undefined;
    return false;
  }

  private noteEnded(): void {
    if (this.known === undefined) return;
    for (const [rank, { hasDied }] of contextOf(this.known.comm).peers.absent) {
      const { origin } = this.known.all[rank];
      if (hasDied === true && origin !== undefined) this.ended.add(origin.name);
    }
  }

  /** Admits whoever is waiting, or else waits until there are `size` ranks. */
  private async grow(size: number, timeoutMs: number): Promise<void> {
    const { comm } = this;
    if (!jobStateOf(contextOf(comm)).canGrow) return;
    this.retire();
    const ranks = comm.size < size ? size - comm.size : undefined;
    this.comm = await comm.grow({ ranks, timeoutMs });
    markFailureObserved(contextOf(this.comm));
  }

  /** Gives every rank of a healed world the newest commit, and restores it. */
  private async share(): Promise<void> {
    const { comm, minRanks, settings, commits, identity } = this;
    if (comm.size < minRanks) {
      const why =
        jobStateOf(contextOf(comm)).endpoint === undefined
          ? 'it cannot take joining ranks, which needs Node and a backend that `canGrow`'
          : `no more joined within ${settings.joinTimeoutMs} ms (\`joinTimeoutMs\`). \`tutti run --max-restarts\` replaces lost ranks`;
      const message = `elastic: the job has ${comm.size} of the ${minRanks} ranks that \`minRanks\` asks for, and ${why}.`;
      return this.endTogether(new TuttiError('ERR_RENDEZVOUS', message));
    }
    const all = (await comm.allGatherObject({ ...commits.holding, ...identity.membership })) as (Holding &
      Membership)[];
    const root = newestOf(all);
    const commit = Math.max(all[root].number, 0);
    const missing = all[root].isCurrent ? Number(identity.lacksPod(all)) : countMissing(all, commit);
    if (missing > 0) return this.waitForMissing(missing);
    identity.wentOn(all, commit, this.ended);
    this.ended.clear();
    this.known = { comm, all };
    await commits.share(comm, all, root);
    await tellLauncher('joined');
    this.closeStale();
    await this.prepare(true);
  }

  /** The last steps before the body. It restores the state if the job has healed, or has found a checkpoint. */
  private async prepare(hasHealed: boolean): Promise<void> {
    const { comm, settings, commits } = this;
    const firstWithStore = (await this.shareAddresses()).findIndex(({ hasStore }) => hasStore);
    this.hasStores = firstWithStore >= 0;
    const hasLoaded = this.hasStores && (await commits.openStore(comm, firstWithStore));
    if (!hasHealed && !hasLoaded) return;
    await commits.restore();
    // Restoring may take far longer than a step, and on a joiner longer than on the others.
    const timeoutMs = Math.max(settings.timeoutMs, settings.joinTimeoutMs);
    await comm.barrier({ label: 'the end of the restore of elastic', timeoutMs });
  }

  /** The same round tells which ranks have a store. */
  private async shareAddresses(): Promise<{ hasStore: boolean }[]> {
    const { comm } = this;
    const state = jobStateOf(contextOf(comm));
    // A job that has just grown onto another host is still opening ports that can be reached from there.
    if (state.endpoint !== undefined) await state.listen(state.endpoint);
    const own: MemberAddress = { address: comm.joinAddress, isAdded: this.identity.origin?.slot === undefined };
    const addresses = await comm.allGatherObject({ ...own, hasStore: this.commits.store !== undefined });
    this.identity.rememberAddresses(addresses.filter((_, rank) => rank !== comm.rank));
    return addresses;
  }

  private async waitForMissing(missing: number): Promise<void> {
    const { size } = this.comm;
    await tellLauncher('rejoining');
    await this.grow(size + 1, Math.min(WAIT_FOR_MISSING_MS, this.settings.joinTimeoutMs));
    if (this.comm.size > size) return this.share();
    const message = `elastic: ${missing} of the job's ranks cannot be reached, and may be going on with its state, so the ${size} here do not start it again.`;
    return this.endTogether(new TuttiError('ERR_NO_QUORUM', message));
  }

  private async endTogether(error: TuttiError): Promise<never> {
    await this.comm.barrier();
    this.endsTogether = true;
    throw error;
  }

  private closeStale(): void {
    const own = contextOf(this.comm);
    const contexts = [...this.stale].filter((context) => context !== own);
    this.stale.clear();
    const left = new TuttiError('ERR_ABORTED', 'elastic has gone on with another communicator.');
    // What a body has left pending would never finish.
    for (const context of contexts) if (context.pending > 0) context.fail(left);
    for (const context of contexts) void close(context);
  }

  /** Closes every communicator. With a `failure`, the other ranks fail too. */
  async end(failure?: { readonly thrown: unknown }): Promise<void> {
    const contexts = new Set([...this.stale, ...contextOf(this.comm).session.openContexts()]);
    for (const context of contexts) {
      if (failure === undefined && !this.stale.has(context)) continue;
      markFailureObserved(context);
      if (!this.endsTogether) context.failFrom('elastic', failure?.thrown ?? 'it has ended');
    }
    await Promise.all([...contexts].map(close));
  }
}
