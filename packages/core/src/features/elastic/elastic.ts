/** `elastic`: runs a body again and again, from its last commit, on whichever ranks the job has. */
import { platform } from '#platform';
import { communicatorOf } from '../communicator/communicator.js';
import type { Communicator } from '../communicator/types.js';
import { checkInteger, checkOptions } from '../../checks.js';
import { invalid, toRecord, TuttiError } from '../../errors.js';
import { MAX_RANKS } from '../../limits.js';
import type { FullContext } from '../../membership/create.js';
import { isLeftOut } from '../../membership/survivors.js';
import { messageOf, show } from '../../wording.js';
import { enter, identityOf, withoutInheritedRank } from './enter.js';
import type { CommitStore } from './commit-store.js';
import { Commits } from './commits.js';
import type { Identity } from './identity.js';
import { noQuorumIn, Run } from './run.js';
import { pause } from '../../membership/timing.js';
import { INIT_OPTIONS, type InitOptions } from '../../membership/options.js';
import { readSettings, type Settings } from '../../membership/settings.js';

/** The options of `elastic`. They include those of `init`, but `join` is `'auto'` by default. */
export interface ElasticOptions<State> extends InitOptions {
  /**
   * Returns the state that a commit keeps. It must be the same on every rank, and may be anything that can be cloned.
   */
  save: () => State | Promise<State>;
  /** Puts the program back in a saved state. It is given a new clone of the newest commit. */
  restore: (saved: State) => unknown;
  /** The body runs only while the job has at least this many ranks. The default is 1. */
  minRanks?: number;
  /** Keeps commits on disk too, so that the job survives the loss of every rank. `checkpointAt` of `@tutti/checkpoint` makes it. */
  checkpoint?: CommitStore;
}

const KNOWN = new Set([...INIT_OPTIONS, 'save', 'restore', 'minRanks', 'checkpoint']);
const RETRY_MS = 200;

/** Takes a rank that has lost its quorum back to its job, whether the job has gone on or all its ranks must start it again. */
async function reenter(settings: Settings, identity: Identity, loss: TuttiError, until: number): Promise<FullContext> {
  const giveUp = (cause?: unknown): TuttiError => {
    const why = cause === undefined ? '' : ` The last try failed with ${messageOf(cause)}`;
    const message = `${toRecord(loss).message} This rank kept its state, but could not get back into the job within ${settings.joinTimeoutMs} ms (\`joinTimeoutMs\`).${why}`;
    return new TuttiError('ERR_NO_QUORUM', message, { ranks: loss.ranks, cause: loss });
  };
  let cause: unknown;
  // A start also fails when another rank's time is up, and that rank may be replaced.
  for (;;) {
    const joinTimeoutMs = Math.round(until - platform.now());
    if (joinTimeoutMs <= 0) throw giveUp(cause);
    try {
      const join = settings.join === true ? true : 'auto';
      return await enter({ ...settings, join, joinTimeoutMs, signal: undefined }, identity, true);
    } catch (thrown) {
      if (settings.gateway !== undefined && noQuorumIn(thrown) !== undefined) throw thrown;
      cause = thrown;
    }
    await pause(RETRY_MS);
  }
}

/**
 * Joins a job, runs `body` on it, and closes it. After a rank is lost or another joins, every rank gets the newest
 * commit through `restore`, and `body` is called again with another communicator. Resolves to what `body` returns.
 */
export async function elastic<State, Result>(
  options: ElasticOptions<State>,
  body: (comm: Communicator, commit: () => Promise<void>) => Result | Promise<Result>,
): Promise<Result> {
  const { save, restore, minRanks = 1, checkpoint, ...others } = checkOptions('elastic', options, KNOWN);
  for (const [name, value] of Object.entries({ save, restore, body }))
    if (typeof value !== 'function') throw invalid(`elastic: \`${name}\` must be a function, but is ${show(value)}.`);
  if (checkpoint !== undefined && typeof options.checkpoint?.isDue !== 'function')
    throw invalid(`elastic: \`checkpoint\` must be what checkpointAt returns, but is ${show(checkpoint)}.`);
  const least = checkInteger('elastic', 'minRanks', minRanks, 1, MAX_RANKS);
  const given = readSettings('elastic', { ...others, elastic: others.elastic ?? true }, INIT_OPTIONS, 'auto');
  const settings = withoutInheritedRank(given, others.join);
  const commits = new Commits(options.save, options.restore as (saved: unknown) => unknown, options.checkpoint);
  await commits.keep();
  const identity = await identityOf(settings);
  const elasticPlatform = settings.gateway === undefined ? await platform.elastic?.() : undefined;
  let until = platform.now() + settings.joinTimeoutMs;
  let context = await enter(settings, identity, true);
  elasticPlatform?.tellLauncher('elastic');
  for (;;) {
    const run = new Run(communicatorOf(context), commits, least, settings, body);
    try {
      const result = await run.run();
      elasticPlatform?.tellLauncher('done');
      await run.end();
      await commits.store?.finish();
      return result;
    } catch (thrown) {
      const loss = noQuorumIn(thrown);
      // A rank that the others went on without is a lost one, and may be replaced. Any other may hold the only copy of the state.
      // Nobody replaces a visitor, so it always comes back by itself.
      const triesAgain =
        loss !== undefined && (settings.gateway !== undefined || (!isLeftOut(loss) && identity.origin !== undefined));
      if (triesAgain || loss === undefined) elasticPlatform?.tellLauncher(triesAgain ? 'rejoining' : 'done');
      await run.end({ thrown });
      await commits.store?.finish();
      if (!triesAgain) throw thrown;
      if (commits.isCurrent) until = platform.now() + settings.joinTimeoutMs;
      commits.isCurrent = false;
      context = await reenter(settings, identity, loss, until);
    }
  }
}
