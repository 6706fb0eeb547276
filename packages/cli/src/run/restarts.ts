/** `--max-restarts`: which ranks are replaced. */
import type { Exit, JobSpec, News } from '@tutti/core/launcher';

/** A `replacement` has not joined yet. One that is `dismissed` is being ended, as there is no job left for it to join. */
type State = 'starting' | 'replacement' | News | 'dismissed';

export class Restarts {
  /** The ranks that are running. */
  private readonly states = new Map<number, State>();
  /** Ranks that left the job and then failed. Unless a replacement joins, that was no loss but the program's own failure. */
  readonly unhealed = new Map<number, Exit>();
  private count = 0;
  private hasFinished = false;

  constructor(
    { ranks, nodes }: Pick<JobSpec, 'ranks' | 'nodes'>,
    private readonly most: number | undefined,
  ) {
    for (let i = 0; i < ranks; i++) this.states.set((nodes?.index ?? 0) * ranks + i, 'starting');
  }

  get areUsedUp(): boolean {
    return this.count === this.most;
  }

  heard(rank: number, news: News): void {
    if (news === 'joined') this.unhealed.delete(rank);
    if (!['dismissed', 'done'].includes(this.states.get(rank)!)) this.states.set(rank, news);
  }

  wasDismissed(rank: number): boolean {
    return this.states.get(rank) === 'dismissed' && this.states.delete(rank);
  }

  /** Returns nothing unless the rank was lost and the job gets over that. With `env`, it is to be replaced. */
  ended(rank: number, exit: Exit, isStopping: boolean): { says: string; env?: JobSpec['env'] } | undefined {
    const state = this.states.get(rank);
    this.states.delete(rank);
    const hasJoined = state !== 'starting' && state !== 'replacement';
    this.hasFinished ||= exit.code === 0 && hasJoined;
    if (exit.code === 0 || isStopping || state === 'done' || this.count >= (this.most ?? 0)) return undefined;
    // Another rank would find no job either.
    if (!hasJoined && `${exit.uncaught} ${String(exit.error)}`.includes('ERR_RENDEZVOUS')) return undefined;
    if (state === 'left' && !exit.signal) this.unhealed.set(rank, exit);
    if (this.hasFinished && this.areOnlyReplacements()) return { says: 'The others have finished without it.' };
    this.states.set(rank, 'replacement');
    const env = { TUTTI_RESTARTS: String(++this.count) };
    return { says: `A new rank takes its place (restart ${this.count} of ${this.most}).`, env };
  }

  private areOnlyReplacements(): boolean {
    return [...this.states.values()].every((state) => state === 'replacement' || state === 'dismissed');
  }

  /** Returns the replacements that have come too late. */
  dismiss(): number[] {
    if (!this.hasFinished || !this.areOnlyReplacements()) return [];
    const late = [...this.states].filter(([, state]) => state === 'replacement').map(([rank]) => rank);
    for (const rank of late) this.states.set(rank, 'dismissed');
    return late;
  }
}
