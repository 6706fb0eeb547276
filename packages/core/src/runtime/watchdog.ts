/** Warns of a stalled collective, then times it out. Just before each, it asks the peers what they are doing. */
import { platform } from '#platform';
import { describe } from './calls/descriptor.js';
import { TuttiError } from '../errors.js';
import { groupRanks, nameRanks, tabulate } from '../wording.js';
import type { Call } from './call.js';
import type { Context } from './context.js';
import type { Answer } from './notes.js';

/** A stall is reported at half the timeout, but no later than this. */
export const WARN_BY_MS = 60_000;
export const ANSWER_MS = 250;

export const NO_ANSWER = 'no answer (busy in synchronous code, or stopped)';

export class Watchdog {
  private readonly answers = new Map<number, Answer>();
  private readonly watched = new WeakMap<Call, { warned: boolean; askedAt: number | undefined }>();

  constructor(private readonly context: Context) {
    context.notes.onControl('ask', (from) => this.answer(from));
    context.notes.onControl('answer', (from, answer) => this.answers.set(from, answer));
  }

  /**
   * Watches the running collective, and those inside it if it is composed. Returns the time at which to check again.
   */
  tick(now: number): number {
    let next = Infinity;
    for (let call = this.context.queue.head; call?.begun; call = call.work?.queue?.head) {
      next = Math.min(next, this.watch(call, now));
    }
    return next;
  }

  private watch(call: Call, now: number): number {
    const { context } = this;
    const state = this.watched.get(call) ?? { warned: call.parent !== undefined, askedAt: undefined };
    const limit = state.warned ? call.timeoutMs : Math.min(call.timeoutMs / 2, WARN_BY_MS);
    const grace = Math.min(ANSWER_MS, call.timeoutMs / 4);
    if (state.askedAt === undefined) {
      const askAt = call.startedAt + limit - grace;
      if (now < askAt) return askAt;
      this.watched.set(call, state);
      this.answers.clear();
      state.askedAt = now;
      context.notes.tellAll({ type: 'ask' });
    }
    if (now < state.askedAt + grace) return state.askedAt + grace;
    const { ranks, text } = this.report(call, Math.round(limit));
    if (state.warned) {
      const advice = 'If they are only slow, raise `timeoutMs` or TUTTI_TIMEOUT_MS.';
      context.fail(new TuttiError('ERR_TIMEOUT', `${text}\n${advice}`, { ranks }));
    } else {
      this.warn(call.timeoutMs === Infinity ? text : `${text}\nIt times out at ${call.timeoutMs} ms.`);
    }
    state.warned = true;
    state.askedAt = undefined;
    return now;
  }

  warn(text: string): void {
    this.context.trace?.recordStall(this.context, text);
    platform.warn(text);
  }

  private report(call: Call, waitedMs: number): { ranks: number[]; text: string } {
    const { rank, engine, queue, route } = this.context;
    const others = [...route.members.keys()].filter((other) => other !== rank);
    const late = others.filter(
      (other) => !engine.hasArrived(other) && (this.answers.get(other)?.rounds ?? -1) < queue.round,
    );
    const ranks = late.length > 0 ? late : others.filter((other) => !this.answers.has(other));
    const head = `rank ${rank} has waited ${waitedMs} ms in collective ${queue.finished + 1}, ${call.describe()}`;
    if (ranks.length === 0) return { ranks, text: `${head}. Every rank has started it, but it has not finished.` };
    // Whatever collective this rank has finished, every rank has started.
    const unheard = `${NO_ANSWER}; ${late.length > 0 ? this.lastStarted() : 'has started this one'}`;
    const groups = groupRanks(ranks.map((other) => [other, this.answers.get(other)?.doing ?? unheard]));
    return { ranks, text: `${head}, for ${nameRanks(ranks)}.\n${tabulate(groups)}` };
  }

  private lastStarted(): string {
    const last = this.lastCollective();
    return last === undefined ? 'has made no earlier call' : `last called ${last}`;
  }

  lastCollective(): string | undefined {
    const { previous, finished } = this.context.queue;
    return previous && `collective ${finished}, ${describe(previous, this.context.size)}`;
  }

  /** Describes what this rank waits for and the messages that it has not received, for a report of a stall. */
  doing(): string {
    const { context } = this;
    const waits = context.session.waiting.flatMap((other) => {
      const operation =
        other.queue.head ?? other.mailbox.oldest() ?? [...other.exchanges].at(0) ?? other.survivors.shrink;
      return operation === undefined
        ? []
        : [`${operation.describe()}${other === context ? '' : ' on another communicator'}`];
    });
    const doing = waits.length === 0 ? 'in no call' : `waiting in ${waits.slice(0, 3).join(' and ')}`;
    const unmatched = context.mailbox.describeUnmatched();
    return unmatched === '' ? doing : `${doing}; ${unmatched}`;
  }

  private answer(to: number): void {
    const { context } = this;
    for (const rank of context.route.members.keys()) context.mailbox.rings?.catchUp(rank);
    const doing = `${this.doing()}; ${this.lastStarted()}`;
    context.notes.tell([to], { type: 'answer', rounds: context.rounds, doing, stall: context.mailbox.stallFor(to) });
  }
}
