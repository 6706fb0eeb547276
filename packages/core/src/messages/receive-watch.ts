/**
 * Warns of a receive that has waited long for a message. Where several ranks wait, the first to notice warns for all.
 */
import type { Context } from '../runtime/context.js';
import type { Answer } from '../runtime/notes.js';
import { ANSWER_MS, NO_ANSWER, WARN_BY_MS } from '../runtime/watchdog.js';
import { groupRanks, tabulate } from '../wording.js';
import type { Mailbox } from './mailbox.js';
import type { Recv } from './operations.js';

export class ReceiveWatch {
  private readonly answers = new Map<number, Answer>();
  private asked: { readonly about: Recv; readonly at: number } | undefined;
  /** The receives that were waiting at the last warning. There is no further warning until they have all ended. */
  private reported: Recv[] = [];
  /** The ranks that began to ask about a stall before this one did. They will warn, so this one need not. */
  private readonly earlierAskers = new Set<number>();

  constructor(
    private readonly context: Context,
    private readonly mailbox: Mailbox,
  ) {
    context.notes.onControl('answer', (from, answer) => this.answered(from, answer));
  }

  /** Whether this rank is asking about a stall or has warned of one, for its answer to `asker`. */
  stallFor(asker: number): Answer['stall'] {
    const { stall } = this;
    if (stall === undefined) this.earlierAskers.add(asker);
    else this.earlierAskers.delete(asker);
    return stall;
  }

  private get stall(): Answer['stall'] {
    this.reported = this.reported.filter((recv) => recv.position !== 0);
    return this.reported.length > 0 ? 'warned' : this.asked && 'asking';
  }

  /** Asks the peers about a long wait, and later warns of it. Returns the time at which to check again. */
  tick(now: number): number {
    const { context } = this;
    const limit = Math.min(context.timeoutMs / 2, WARN_BY_MS);
    const grace = Math.min(ANSWER_MS, limit / 2);
    if (this.asked?.about.position === 0) this.asked = undefined;
    if (this.stall === 'warned') return Infinity;
    // A receive with a short timeout of its own is left out: its own error will report the wait.
    const watched = this.mailbox.waitingReceives().filter((recv) => !recv.waitsForever && recv.timeoutMs > limit);
    for (const recv of watched) recv.startedAt ||= now;
    if (watched.length === 0) return Infinity;
    if (this.asked === undefined) {
      const askAt = watched[0].startedAt + limit - grace;
      if (now < askAt) return askAt;
      this.asked = { about: watched[0], at: now };
      this.answers.clear();
      context.notes.tellAll({ type: 'ask' });
    }
    if (now < this.asked.at + grace) return this.asked.at + grace;
    const isTold = ([rank, { stall }]: [number, Answer]): boolean =>
      stall === 'warned' || (stall === 'asking' && (rank < context.rank || this.earlierAskers.has(rank)));
    if (![...this.answers].some(isTold)) context.watchdog.warn(this.report(this.asked.about, Math.round(limit)));
    this.asked = undefined;
    this.reported = watched;
    return Infinity;
  }

  private report(recv: Recv, waitedMs: number): string {
    const { rank, route, peers, watchdog } = this.context;
    const doing = (other: number): string =>
      other === rank
        ? watchdog.doing()
        : (this.answers.get(other)?.doing ?? (peers.absent.has(other) ? 'has left' : NO_ANSWER));
    return (
      `rank ${rank} has waited ${waitedMs} ms in ${recv.describe()}, and no message has matched it.\n` +
      `${tabulate(groupRanks(route.members.map((_, other) => [other, doing(other)])))}\n` +
      'Check the ranks and tags, or exchange with sendRecv. If the wait is meant, give the receive `timeoutMs: Infinity`.'
    );
  }

  private answered(from: number, answer: Answer): void {
    if (this.asked !== undefined) this.answers.set(from, answer);
  }
}
