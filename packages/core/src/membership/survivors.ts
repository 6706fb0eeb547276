/**
 * Agrees on who has survived, with no leader.
 *
 * Each rank proposes the set of ranks that it takes for gone. The set only grows: a rank adds what it finds and what
 * any rank that it still listens to proposes, and then proposes again. It decides once all the others that are not
 * gone have proposed its very set, and only if they are a majority of the ranks not known to have exited.
 * Two disjoint groups cannot both be such a majority. A rank that has proposed a set listens to nobody in it, so the
 * ranks that decide on one group never also adopt another's decision.
 *
 * A world that has just grown needs a second majority, of the members that it had before. Until a collective
 * has shown that they all came along, some of them may be going on as the old world.
 *
 * A visitor, which has joined through a gateway, has no vote. So tabs that freeze cannot take the majority with them, and
 * visitors can neither go on by themselves nor have a rank with a vote left out.
 *
 * Time matters only to who is kept. A waiting rank repeats its proposal as a heartbeat, so only a rank that is hung or
 * cut off is silent for a whole timeout. Where such a rank comes back and accuses others, it is the one that is dropped.
 */
import { platform } from '#platform';
import { TuttiError } from '../errors.js';
import type { ContextAddress, ShrinkControl } from '../runtime/notes.js';
import type { Operation } from '../runtime/operation.js';
import type { Recovery } from '../runtime/parts.js';
import { nameRanks } from '../wording.js';
import type { FullContext } from './create.js';
import { Silences } from './silences.js';

type Proposal = Extract<ShrinkControl, { type: 'proposal' }>;
type Decision = Extract<ShrinkControl, { type: 'decision' }>;

/** The call of `shrink` or `grow` that waits for the agreement. */
export interface Caller extends Operation {
  agreed(among: FullContext, survivors: number[], addresses: ContextAddress[]): void;
  refused(among: FullContext, error: TuttiError): void;
  /** Called after `agreed`, if it turns out that the others went on without this rank. */
  overrule(error: TuttiError): void;
}

const BEATS_PER_TIMEOUT = 8;

/** The errors of ranks that have heard of a decision which leaves them out. */
const exclusions = new WeakSet<object>();

/** Whether an `ERR_NO_QUORUM` means that the others went on without this rank. Otherwise there may be no majority anywhere. */
export const isLeftOut = (error: object): boolean => exclusions.has(error);

function isMostOf(ranks: readonly number[], voters: readonly number[]): boolean {
  const present = new Set(ranks);
  return 2 * voters.filter((rank) => present.has(rank)).length > voters.length;
}

export class Survivors implements Recovery {
  /** The call of `shrink` or `grow` that waits for the agreement, while one does. */
  shrink: Caller | undefined;
  /** In a world that has just grown, how many members it had before. They are its first ranks. */
  oldSize: number | undefined;
  /** Why this rank can never go on, where another agreement has already shown it. */
  private barred: TuttiError | undefined;
  /** The call that waited for the agreement, once that has ended in a decision. */
  private decidedFor: Caller | undefined;
  /** The ranks that this one proposes to leave out. Those of them that are known to have ended are also in `exited`. */
  private readonly gone = new Set<number>();
  private readonly exited = new Set<number>();
  /** Ranks that have adopted a decision. Their exit does not show that no world went on without this rank. */
  private readonly deciders = new Set<number>();
  private readonly proposals = new Map<number, Proposal>();
  /** Notes that arrived before this rank called `shrink`, or while it was handling an earlier note. */
  private readonly backlog: [number, ShrinkControl][] = [];
  /**
   * What this rank has reserved for the survivors' communicator. It reserves anew for each proposal, so that a rank with an outdated decision cannot send into the communicator that goes
   * on.
   */
  private readonly addresses: ContextAddress[] = [];
  private silences!: Silences;
  /** The interval between heartbeats: the shortest that any rank has asked for. */
  private beatMs = Infinity;
  private spokeAt = 0;
  private busy = false;

  constructor(private readonly context: FullContext) {
    for (const type of ['proposal', 'decision', 'resigned'] as const)
      context.notes.onControl(type, (from, control) => this.receive(from, control));
  }

  get decided(): boolean {
    return this.decidedFor !== undefined;
  }

  /** The ranks that this one has given up on, though they may be running. */
  get silent(): number[] {
    return [...this.gone].filter((other) => !this.exited.has(other)).sort((a, b) => a - b);
  }

  /** Takes over another agreement's decision about ranks that may be going on elsewhere, whatever they do here later. */
  presumeGone(ranks: readonly number[]): void {
    for (const rank of ranks) {
      this.gone.add(rank);
      this.deciders.add(rank);
    }
  }

  /** Rules out that this rank goes on, whether its agreement is yet to begin, is running or has ended. */
  bar(error: TuttiError): void {
    this.barred = error;
    if (this.shrink !== undefined) this.giveUp(error);
    else this.decidedFor?.overrule(error);
  }

  begin(shrink: Caller): void {
    const { session, link, size, peers, queue } = this.context;
    if (queue.finished > 0) this.oldSize = undefined;
    session.poll();
    link.check?.();
    this.shrink = shrink;
    this.silences = new Silences(size, platform.now());
    this.beatMs = shrink.timeoutMs / BEATS_PER_TIMEOUT;
    if (this.barred !== undefined) return this.giveUp(this.barred);
    peers.watchAll();
    this.reconsider();
  }

  private receive(from: number, control: ShrinkControl): void {
    if (this.decidedFor === undefined) {
      this.backlog.push([from, control]);
      this.reconsider();
    } else if (control.type === 'decision' && !control.survivors.includes(this.context.rank)) {
      // This rank decided just as the others gave up on it.
      this.decidedFor.overrule(this.leftOut(control));
    }
  }

  reconsider(): void {
    if (this.shrink === undefined || this.busy) return;
    const now = platform.now();
    this.busy = true;
    this.silences.wake(now);
    // Notes are read first, because a peer's decision comes before the goodbye that it sends afterwards.
    while (this.backlog.length > 0 && this.shrink !== undefined) this.hear(...this.backlog.shift()!, now);
    if (this.shrink !== undefined) this.propose(now);
    if (this.shrink !== undefined) this.scheduleTick(now);
    this.busy = false;
  }

  private hear(from: number, control: ShrinkControl, now: number): void {
    const { gone } = this;
    if (control.type === 'decision') {
      this.deciders.add(from);
      if (!control.survivors.includes(this.context.rank)) this.giveUp(this.leftOut(control));
      else if (!gone.has(from)) this.adopt(control);
      return;
    }
    if (gone.has(from)) return;
    if (control.type === 'resigned' || control.gone.includes(this.context.rank)) return void gone.add(from);
    this.silences.hear(from, now);
    this.beatMs = Math.min(this.beatMs, control.beatMs ?? Infinity);
    for (const other of control.exited) this.noteExit(other);
    const accused = control.gone.filter((other) => !gone.has(other));
    if (accused.length > 0 && !this.believes(from, accused, now)) return void gone.add(from);
    this.proposals.set(from, control);
    for (const other of accused) gone.add(other);
  }

  private noteExit(rank: number): void {
    this.gone.add(rank);
    if (!this.deciders.has(rank)) this.exited.add(rank);
  }

  /**
   * Decides whom to drop when `accuser` takes `accused` for gone. Returns false, to drop the accuser, if it has been
   * the more silent or if believing it would leave no majority.
   */
  private believes(accuser: number, accused: readonly number[], now: number): boolean {
    if (!this.hasVote(accuser) && accused.some((other) => this.hasVote(other))) return false;
    const without = (ranks: readonly number[]): number[] => this.present().filter((other) => !ranks.includes(other));
    if (!this.isMajority(without(accused)) && this.isMajority(without([accuser]))) return false;
    const silence = this.silences.worstSilence(accuser, now);
    return (
      silence < this.shrink!.timeoutMs / 2 ||
      accused.every((other) => this.silences.worstSilence(other, now) >= silence)
    );
  }

  /** In a communicator that a `split` has made of visitors alone, they all have a vote. */
  private hasVote(rank: number): boolean {
    const { session, route } = this.context;
    const isVisitor = (member: number): boolean => session.facts.visitors?.has(member) === true;
    return !isVisitor(route.members[rank]) || route.members.every(isVisitor);
  }

  /** The ranks below `count` that have a vote, and are not known to have exited. */
  private voters(count = this.context.size): number[] {
    return [...this.context.route.members.keys()].filter(
      (rank) => rank < count && !this.exited.has(rank) && this.hasVote(rank),
    );
  }

  private isMajority(ranks: readonly number[]): boolean {
    const earlier = this.voters(this.oldSize ?? 0);
    return isMostOf(ranks, this.voters()) && (earlier.length === 0 || isMostOf(ranks, earlier));
  }

  private propose(now: number): void {
    const { context, gone, exited, proposals, addresses } = this;
    for (const [other, absence] of context.peers.absent) {
      if (absence.exited) this.noteExit(other);
      else gone.add(other);
    }
    const last = proposals.get(context.rank);
    if (last?.gone.length !== gone.size) {
      try {
        addresses.push(context.session.reserve());
      } catch (thrown) {
        return this.giveUp(thrown as TuttiError);
      }
      // JSON has no Infinity.
      const beatMs = this.beatMs < Infinity ? this.beatMs : undefined;
      const proposal: Proposal = {
        type: 'proposal',
        gone: [...gone],
        exited: [...exited],
        address: addresses.at(-1)!,
        beatMs,
      };
      proposals.set(context.rank, proposal);
      this.spokeAt = now;
      context.notes.tellAll(proposal);
    }
    const survivors = this.present();
    // This rank's set holds every set that it has heard, so equal sizes mean equal sets.
    if (survivors.some((other) => proposals.get(other)?.gone.length !== gone.size)) return;
    if (this.isMajority(survivors))
      return this.adopt({
        type: 'decision',
        survivors,
        addresses: survivors.map((other) => proposals.get(other)!.address),
      });
    this.giveUp(this.noQuorum(`it reaches only ${nameRanks(survivors)}, ${this.whyTooFew(survivors)}`));
  }

  private whyTooFew(survivors: readonly number[]): string {
    const voters = this.voters();
    if (isMostOf(survivors, voters))
      return 'which is no majority of the ranks from before the last grow, as no collective has finished since';
    if (!survivors.some((rank) => this.hasVote(rank))) return 'and visitors do not go on by themselves';
    const apart = voters.length < this.context.size - this.exited.size ? ', visitors apart' : '';
    return `which is no majority of the ${voters.length} that may still be running${apart}`;
  }

  private present(): number[] {
    return [...this.context.route.members.keys()].filter((other) => !this.gone.has(other));
  }

  private adopt(decision: Decision): void {
    const shrink = this.shrink!;
    this.decidedFor = shrink;
    this.end(decision, decision.addresses[decision.survivors.indexOf(this.context.rank)]);
    shrink.agreed(this.context, decision.survivors, decision.addresses);
  }

  private leftOut({ survivors }: Decision): TuttiError {
    const error = this.noQuorum(`${nameRanks(survivors)} went on without it`);
    exclusions.add(error);
    return error;
  }

  private noQuorum(why: string): TuttiError {
    const message = `rank ${this.context.rank} cannot go on: ${why}. Close the communicator and end this rank.`;
    return new TuttiError('ERR_NO_QUORUM', message, { ranks: this.silent, cause: this.context.error });
  }

  giveUp(error: TuttiError): void {
    const shrink = this.shrink!;
    this.end({ type: 'resigned' }, undefined);
    shrink.refused(this.context, error);
  }

  private end(outcome: ShrinkControl, kept: ContextAddress | undefined): void {
    this.shrink = undefined;
    this.context.notes.tellAll(outcome);
    for (const address of this.addresses) if (address.context !== kept?.context) this.context.session.abandon(address);
  }

  private nextTick(): number {
    return this.spokeAt + this.beatMs;
  }

  private scheduleTick(now: number): void {
    this.silences.sleepUntil(Math.max(now, this.nextTick()));
    this.context.session.tickWithin(Math.max(0, this.nextTick() - now), now);
  }

  /**
   * Sends a heartbeat, and takes ranks that have been silent for the timeout for gone. Returns the time of the next.
   */
  tick(now: number): number {
    const { shrink, context, silences } = this;
    if (shrink === undefined) return Infinity;
    if (now < this.nextTick()) return this.nextTick();
    silences.wake(now);
    const others = this.present().filter((other) => other !== context.rank);
    const silent = others.filter((other) => now - silences.lastHeard(other) >= shrink.timeoutMs);
    for (const other of silent) this.gone.add(other);
    if (silent.length === 0) context.notes.tell(others, this.proposals.get(context.rank)!);
    this.spokeAt = now;
    this.reconsider();
    return this.nextTick();
  }
}
