/** `elastic`: runs a body again and again, from its last commit, on whichever ranks the job has. */
import { platform } from '#platform';
import { communicatorOf, contextOf } from '../api/communicator.js';
import type { Communicator } from '../api/types.js';
import { checkInteger, checkOptions } from '../checks.js';
import { invalid, TuttiError } from '../errors.js';
import { MAX_RANKS } from '../limits.js';
import type { Context } from '../runtime/context.js';
import { close } from '../runtime/close.js';
import { show } from '../wording.js';
import { Commits } from './growth/commits.js';
import { join } from './growth/join.js';
import { INIT_OPTIONS, type InitOptions } from './init.js';
import { readSettings, type Settings } from './settings.js';
import { startWorld } from './world.js';

/** What `elastic` takes. Its `join` is `auto` by default. */
export interface ElasticOptions<State> extends InitOptions {
  /** Gives the state, which is the same on every rank. It may be anything that can be cloned. */
  save: () => State | Promise<State>;
  /** Takes a fresh clone of the newest commit. */
  restore: (saved: State) => unknown;
  /** The body runs only while the job has this many ranks. 1 by default. */
  minRanks?: number;
}

type Body<Result> = (comm: Communicator, commit: () => Promise<void>) => Result | Promise<Result>;

const KNOWN = new Set([...INIT_OPTIONS, 'save', 'restore', 'minRanks']);
/** After this many timeouts that lose no rank, with no commit between, trying again is taken to be of no use. */
const MOST_IDLE_LOSSES = 3;

/** A library may have wrapped the error. */
function causesOf(thrown: unknown): unknown[] {
  const causes = new Set<unknown>();
  for (let one = thrown; one !== undefined && !causes.has(one); one = (one as Error | null)?.cause) causes.add(one);
  return [...causes];
}

const isLoss = (error: unknown): error is TuttiError =>
  error instanceof TuttiError && (error.code === 'ERR_PEER_LOST' || error.code === 'ERR_TIMEOUT');

/** `elastic` deals with the failure, so a handle that the body has dropped must not end the rank. */
function quieten(context: Context): void {
  if (context.failure !== undefined) context.failure.observed = true;
  else context.attachments.add({ fail: (failure) => (failure.observed = true), close() {} });
}

class Run<Result> {
  /** Communicators of earlier runs of the body, to close once every rank has left them. */
  private readonly stale = new Set<Context>();
  private outcome: { readonly result: Result } | undefined;
  /** Every rank ends with that error of its own accord. */
  private hasTooFew = false;
  private idleLosses = 0;
  private lossAtCommit = -1;

  constructor(
    private comm: Communicator,
    private readonly commits: Commits,
    private readonly minRanks: number,
    private readonly settings: Settings,
    private readonly body: Body<Result>,
  ) {}

  async run(): Promise<Result> {
    const { body } = this;
    const isNewcomer = this.comm.parentRanks !== undefined;
    let next: 'run' | 'share' | 'grow' | TuttiError = isNewcomer
      ? 'share'
      : this.comm.size < this.minRanks
        ? 'grow'
        : 'run';
    if (isNewcomer) this.commits.forget();
    for (;;) {
      try {
        quieten(contextOf(this.comm));
        if (next instanceof TuttiError && (await this.shrink(next))) return this.outcome!.result;
        if (next !== 'run' && next !== 'share') await this.grow();
        if (next !== 'run') await this.share();
        this.outcome = { result: await body(this.comm, this.commits.committer(this.comm)) };
        await this.comm.barrier({ label: 'the end of the body of elastic' });
        return this.outcome.result;
      } catch (thrown) {
        next = this.afterThrow(thrown);
      }
    }
  }

  private afterThrow(thrown: unknown): 'grow' | TuttiError {
    const causes = causesOf(thrown);
    if (causes.some((cause) => (cause as Partial<TuttiError> | null)?.code === 'ERR_NO_QUORUM')) throw thrown;
    const { error } = this.comm;
    const loss = error === undefined ? causes.find(isLoss) : isLoss(error) ? error : undefined;
    if (this.idleLosses >= MOST_IDLE_LOSSES || (loss === undefined && !causes.includes(this.commits.arrival)))
      throw thrown;
    this.retire();
    // A peer may be waiting for this rank on any communicator that the body has made.
    if (loss !== undefined) for (const context of this.stale) context.fail(loss);
    return loss ?? 'grow';
  }

  private retire(): void {
    for (const context of contextOf(this.comm).session.openContexts()) {
      if (!this.stale.has(context)) quieten(context);
      this.stale.add(context);
    }
  }

  /** Resolves to whether every survivor had already returned from the body. */
  private async shrink(loss: TuttiError): Promise<boolean> {
    const { size } = this.comm;
    this.comm = await this.comm.shrink();
    quieten(contextOf(this.comm));
    const { number } = this.commits;
    this.idleLosses = this.comm.size < size ? 0 : number === this.lossAtCommit ? this.idleLosses + 1 : 1;
    this.lossAtCommit = number;
    if ((await this.comm.allReduce(Number(this.outcome === undefined))) === 0) return true;
    // Only now: a peer that was still in `shrink` would take this rank's end for a loss, and go on without it.
    if (this.idleLosses >= MOST_IDLE_LOSSES) throw loss;
    this.outcome = undefined;
    return false;
  }

  private async grow(): Promise<void> {
    const { comm, minRanks } = this;
    if (!contextOf(comm).session.facts.growth.canGrow) return;
    this.retire();
    const ranks = comm.size < minRanks ? minRanks - comm.size : undefined;
    this.comm = await comm.grow({ ranks, timeoutMs: this.settings.joinTimeoutMs });
    quieten(contextOf(this.comm));
  }

  private async share(): Promise<void> {
    const { comm, minRanks, settings } = this;
    if (comm.size < minRanks) {
      const why =
        comm.joinAddress === undefined
          ? 'it cannot take newcomers, which needs Node and a backend that `canGrow`'
          : `no more joined within ${settings.joinTimeoutMs} ms (\`joinTimeoutMs\`). \`tutti run --max-restarts\` replaces lost ranks`;
      const message = `elastic: the job has ${comm.size} of the ${minRanks} ranks that \`minRanks\` asks for, and ${why}.`;
      await comm.barrier();
      this.hasTooFew = true;
      throw new TuttiError('ERR_RENDEZVOUS', message);
    }
    await this.commits.share(comm);
    this.closeStale();
    await this.commits.restore();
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

  /** Closes every communicator. With a reason, the other ranks fail too. */
  async end(failure?: { readonly thrown: unknown }): Promise<void> {
    const contexts = new Set([...this.stale, ...contextOf(this.comm).session.openContexts()]);
    for (const context of contexts) {
      if (failure === undefined && !this.stale.has(context)) continue;
      quieten(context);
      if (!this.hasTooFew) context.failFrom('elastic', failure?.thrown ?? 'it has ended');
    }
    await Promise.all([...contexts].map(close));
  }
}

/**
 * Joins a job, runs `body` on it, and closes it. After a rank is lost or a newcomer arrives, every rank gets the newest
 * commit through `restore`, and `body` is called again with another communicator. Resolves to what `body` returns.
 */
export async function elastic<State, Result>(
  options: ElasticOptions<State>,
  body: (comm: Communicator, commit: () => Promise<void>) => Result | Promise<Result>,
): Promise<Result> {
  const { save, restore, minRanks = 1, ...others } = checkOptions('elastic', options, KNOWN);
  for (const [name, value] of Object.entries({ save, restore, body }))
    if (typeof value !== 'function') throw invalid(`elastic: \`${name}\` must be a function, but is ${show(value)}.`);
  const least = checkInteger('elastic', 'minRanks', minRanks, 1, MAX_RANKS);
  const settings = readSettings('elastic', { ...others, elastic: others.elastic ?? true }, INIT_OPTIONS, 'auto');
  const commits = new Commits(options.save, options.restore as (saved: unknown) => unknown);
  await commits.keep();
  const context = await (settings.join === false ? startWorld(settings) : join(settings, true));
  const run = new Run(communicatorOf(context), commits, least, settings, body);
  const doors = await platform.doors?.();
  doors?.tellLauncher('elastic');
  try {
    const result = await run.run();
    doors?.tellLauncher('done');
    await run.end();
    return result;
  } catch (thrown) {
    // A rank that the others went on without is a lost one, and may be replaced.
    if ((thrown as Partial<TuttiError> | null)?.code !== 'ERR_NO_QUORUM') doors?.tellLauncher('done');
    await run.end({ thrown });
    throw thrown;
  }
}
