/**
 * Agrees on who has survived, with no leader.
 *
 * Each rank proposes the set of ranks that it takes for gone. The set only grows: a rank adds what it finds and what
 * any rank that it still listens to proposes, and then proposes again. It decides once all the others that are not
 * gone have proposed its very set, and only if they are a majority of the ranks not known to have exited.
 * Two disjoint groups cannot both be such a majority. A rank that has proposed a set listens to nobody in it, so the
 * ranks that decide on one group never also adopt another's decision.
 */
import { platform } from '#platform';
import { TuttiError } from '../errors.js';
import { nameRanks } from '../wording.js';
import type { Context } from './context.js';
import type { Place, ShrinkControl } from './notes.js';
import type { Shrink } from './shrink.js';

type Proposal = Extract<ShrinkControl, { type: 'proposal' }>;
type Decision = Extract<ShrinkControl, { type: 'decision' }>;

export class Survivors {
  /** The local call, until this agreement has ended. */
  shrink: Shrink | undefined;
  decided = false;
  private readonly gone = new Set<number>();
  private readonly exited = new Set<number>();
  private readonly proposals = new Map<number, Proposal>();
  /** What arrived before the local call, and while an earlier one was being handled. */
  private readonly backlog: [number, ShrinkControl][] = [];
  private place!: Place;
  private proposed = -1;
  private deadline = Infinity;
  private busy = false;

  constructor(private readonly context: Context) {}

  begin(shrink: Shrink): void {
    const { session, link } = this.context;
    this.place = session.reserve();
    session.poll();
    link.check?.();
    this.shrink = shrink;
    this.context.peers.watchAll();
    this.reconsider();
  }

  receive(from: number, control: ShrinkControl): void {
    this.backlog.push([from, control]);
    this.reconsider();
  }

  reconsider(): void {
    if (this.shrink === undefined || this.busy) return;
    this.busy = true;
    // Notes first: a peer's decision comes before the goodbye that it sends afterwards.
    while (this.backlog.length > 0 && this.shrink !== undefined) this.hear(...this.backlog.shift()!);
    if (this.shrink !== undefined) this.propose();
    this.busy = false;
  }

  private hear(from: number, control: ShrinkControl): void {
    const { rank } = this.context;
    if (control.type === 'decision' && !control.survivors.includes(rank)) {
      return this.resign(`${nameRanks(control.survivors)} went on without it`);
    }
    if (this.gone.has(from)) return;
    if (control.type === 'decision') return this.adopt(control);
    if (control.type === 'resigned' || control.gone.includes(rank)) return void this.gone.add(from);
    this.proposals.set(from, control);
    for (const other of control.gone) this.gone.add(other);
    for (const other of control.exited) this.exited.add(other);
  }

  private propose(): void {
    const { context, gone, exited, place } = this;
    for (const [other, absence] of context.peers.absent) {
      gone.add(other);
      if (absence.exited) exited.add(other);
    }
    if (this.proposed !== gone.size) {
      this.proposed = gone.size;
      // The others need time to hear of a new set and to answer it, whoever found it.
      this.deadline = platform.now() + this.shrink!.timeoutMs;
      const proposal: Proposal = { type: 'proposal', gone: [...gone], exited: [...exited], place };
      this.proposals.set(context.rank, proposal);
      context.tellAll(proposal);
    }
    const survivors = this.present();
    // This rank's set holds every set that it has heard, so equal sizes mean equal sets.
    if (survivors.some((other) => this.proposals.get(other)?.gone.length !== gone.size)) return;
    if (2 * survivors.length > context.size - exited.size) {
      return this.adopt({
        type: 'decision',
        survivors,
        places: survivors.map((other) => this.proposals.get(other)!.place),
      });
    }
    this.resign(
      `it reaches only ${nameRanks(survivors)}, which is no majority of the ${context.size - exited.size} that may still be running`,
    );
  }

  private present(): number[] {
    return [...this.context.route.members.keys()].filter((other) => !this.gone.has(other));
  }

  private adopt(decision: Decision): void {
    const shrink = this.shrink!;
    this.shrink = undefined;
    this.decided = true;
    this.context.tellAll(decision);
    shrink.agreed(this.context, decision.survivors, decision.places);
  }

  private resign(why: string): void {
    const ranks = [...this.gone].filter((other) => !this.exited.has(other)).sort((a, b) => a - b);
    const message = `rank ${this.context.rank} cannot go on: ${why}. Close the communicator and end this rank.`;
    this.giveUp(new TuttiError('ERR_NO_QUORUM', message, { ranks, cause: this.context.error }));
  }

  giveUp(error: TuttiError): void {
    const shrink = this.shrink!;
    this.shrink = undefined;
    this.context.tellAll({ type: 'resigned' });
    this.context.session.abandon(this.place);
    shrink.refused(this.context, error);
  }

  /** Returns when it next needs a tick. */
  tick(now: number): number {
    if (this.shrink === undefined) return Infinity;
    if (now < this.deadline) return this.deadline;
    // Ranks that have not spoken at all go first. The rest may only be waiting for those too.
    const present = this.present();
    const unheard = present.filter((other) => !this.proposals.has(other));
    const behind = present.filter((other) => this.proposals.get(other)?.gone.length !== this.gone.size);
    for (const other of unheard.length > 0 ? unheard : behind) this.gone.add(other);
    this.deadline = now + this.shrink.timeoutMs;
    this.reconsider();
    return this.deadline;
  }
}
