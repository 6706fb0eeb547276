/** `--max-restarts`: which ranks are replaced, and which are no longer waited for. */
import type { Exit, JobSpec, News } from '@tutti/core/launcher';

interface Rank {
  readonly isReplacement: boolean;
  /** All that the rank has told the launcher. */
  readonly news: Set<News>;
  /** The rank is being killed, as no job is left for it to join. */
  isDismissed: boolean;
  /** How many restarts there had been when it joined. */
  joinedAt: number;
}

/** What to print about a lost rank. If `env` is present, the rank is replaced by one that gets those variables. */
interface Verdict {
  readonly message: string;
  readonly env?: JobSpec['env'];
}

/** Whether the rank is still trying to get into the job. */
const isLate = ({ isReplacement, news }: Rank): boolean =>
  (isReplacement && !news.has('joined')) || news.has('rejoining');
const isInJob = ({ news }: Rank): boolean =>
  news.has('joined') && !news.has('left') && !news.has('rejoining') && !news.has('done');

export class Restarts {
  /** Ranks that failed by themselves, outside `elastic`. Unless a replacement joins, that is the job's failure. */
  readonly unhealed = new Map<number, Exit>();
  /** Some rank's `elastic` has returned. It returns on all members together, so the job is over. */
  isOver = false;
  private readonly running = new Map<number, Rank>();
  private count = 0;
  private hasFinished = false;
  /** The latest restart replaced a rank that failed because a peer was lost, and that peer's exit has not yet been seen. */
  private isCauseUnseen = false;

  constructor(
    { ranks, nodes }: Pick<JobSpec, 'ranks' | 'nodes'>,
    private readonly most: number | undefined,
  ) {
    for (let i = 0; i < ranks; i++) this.add((nodes?.index ?? 0) * ranks + i, false);
  }

  private add(rank: number, isReplacement: boolean): void {
    this.running.set(rank, { isReplacement, news: new Set(), isDismissed: false, joinedAt: this.count });
  }

  get areUsedUp(): boolean {
    return this.count === this.most;
  }

  heard(rank: number, news: News): void {
    const own = this.running.get(rank);
    if (own === undefined) return;
    if (news === 'joined') {
      this.unhealed.delete(rank);
      own.joinedAt = this.count;
      for (const past of ['left', 'failed', 'rejoining'] as const) own.news.delete(past);
    }
    own.news.add(news);
  }

  wasDismissed(rank: number): boolean {
    return this.running.get(rank)?.isDismissed === true && this.running.delete(rank);
  }

  /** Returns a verdict if the rank has failed and the job can go on in spite of that. */
  ended(rank: number, exit: Exit, isStopping: boolean): Verdict | undefined {
    const { news, joinedAt } = this.running.get(rank)!;
    this.running.delete(rank);
    const others = [...this.running.values()];
    if (exit.code === 0 && this.most !== undefined) {
      // A rank that exits in the middle of `elastic`, as on a scheduler's warning, has finished nothing.
      this.hasFinished ||= news.has(news.has('elastic') ? 'done' : 'joined');
      this.isOver ||= news.has('done');
    }
    if (exit.code === 0 || isStopping || this.most === undefined || news.has('done')) return undefined;
    const failedToJoin = !news.has('joined') && exit.errorCode === 'ERR_RENDEZVOUS';
    const hasGivenUp = news.has('rejoining') && !exit.signal;
    if ((hasGivenUp || (failedToJoin && news.has('timed-out'))) && others.some(isInJob))
      return this.replace(rank, 'The job is still running, so a new rank tries again.');
    // After any other error of the rendezvous, a new rank would fare no better.
    if (failedToJoin) return undefined;
    const isTooLate = this.hasFinished && others.every(isLate);
    // A new rank would have no more luck than one that waited with its state, and could only start from the beginning.
    if (hasGivenUp && !isTooLate) return undefined;
    // Outside `elastic`, one loss fails every rank. Together they use one restart, in whichever order they are seen to end.
    const isPlain = news.has('joined') && !news.has('elastic');
    const isConsequence = isPlain && news.has('failed') && !exit.signal;
    const isCounted = isPlain && this.count > joinedAt && (isConsequence || this.isCauseUnseen);
    if (this.areUsedUp && !isCounted && !(isTooLate && news.has('elastic'))) return undefined;
    if (isPlain && !exit.signal) this.unhealed.set(rank, exit);
    if (isTooLate) return { message: 'The others have finished without it.' };
    this.isCauseUnseen = isConsequence && (this.isCauseUnseen || !isCounted);
    if (isCounted) return this.replace(rank, 'A new rank takes its place, as part of the same restart.');
    this.count++;
    return this.replace(rank, `A new rank takes its place (restart ${this.count} of ${this.most}).`);
  }

  private replace(rank: number, message: string): Verdict {
    this.add(rank, true);
    return { message, env: { TUTTI_RESTARTS: String(this.count) } };
  }

  /** Returns the replacements that have come too late. */
  dismiss(): number[] {
    const isNobodyLeft = [...this.running.values()].every((one) => isLate(one) || one.isDismissed);
    return this.hasFinished && isNobodyLeft ? this.dismissWhere(isLate) : [];
  }

  /** Returns the ranks that are still in an `elastic` that is over. They have hung, and were left out. */
  dismissStragglers(): number[] {
    return this.dismissWhere((one) => one.news.has('elastic') && !one.news.has('done'));
  }

  private dismissWhere(applies: (rank: Rank) => boolean): number[] {
    const chosen = [...this.running].filter(([, one]) => !one.isDismissed && applies(one));
    for (const [, one] of chosen) one.isDismissed = true;
    return chosen.map(([rank]) => rank);
  }
}
