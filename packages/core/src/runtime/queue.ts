/** Runs collectives in call order: each is agreed on, then done by the engine or by a schedule. */
import { platform } from '#platform';
import type { Outcome, Statement } from '../backend/engine.js';
import { describe, stateShort } from './calls/descriptor.js';
import { PreMulSum } from './calls/pre-mul-sum.js';
import { TuttiError } from '../errors.js';
import { groupRanks, oddRanks, tabulate } from '../wording.js';
import type { Call } from './call.js';
import type { Context } from './context.js';
import { driver } from './driver.js';
import { executeAgreed } from './execute-agreed.js';
import type { Failure, Handle } from './handle.js';
import { waitInCall } from './waiting.js';
import { Status } from '../backend/internal.js';

/** Up to this many short calls are run back to back, as a turn of the event loop between two takes longer than either. */
const LONGEST_STREAK = 256;
/** How many calls a device may have at once. */
const MOST_LAUNCHED = 64;

export class Queue {
  head: Call | undefined = undefined;
  /** How many calls have finished. */
  finished = 0;
  /** The last call that finished, for reports of stalls: its plan, or after the short path the values below. */
  private lastPlan: Statement | undefined = undefined;
  private lastCodes = 0;
  private lastCount = 0;
  private lastRoot = 0;
  private lastLabel: string | undefined = undefined;
  /** A composed call's queue takes no calls once its body has returned. */
  ended = false;
  /** Set once a composed call's body has made its last call, though it may still be waiting for some. */
  isSealed = false;
  advancing = false;
  private tail: Call | undefined = undefined;
  /** The newest call that has begun on an engine that takes several, while it is unfinished. */
  private lastBegun: Call | undefined = undefined;
  private reentered = false;

  constructor(
    private readonly context: Context,
    private readonly outermost: boolean,
  ) {}

  /** The descriptor and detail of the last call that finished. */
  get previous(): Statement | undefined {
    if (this.finished === 0) return undefined;
    return this.lastPlan ?? stateShort(this.lastCodes, this.lastCount, this.lastRoot, this.lastLabel);
  }

  finishedShort(codes: number, count: number, root: number, label: string | undefined): void {
    this.lastPlan = undefined;
    this.lastCodes = codes;
    this.lastCount = count;
    this.lastRoot = root;
    this.lastLabel = label;
    this.finished++;
  }

  /** Appends a call that has passed `admit`, and runs it as far as it goes without waiting. */
  add<T>(call: Call): Handle<T> {
    if (this.tail === undefined) this.head = call;
    else this.tail.next = call;
    this.tail = call;
    // A call that has already begun comes from the short path, unless it has work: then it only waits for a device, and
    // the calls behind it must not reach the engine first.
    if (call.begun && call.work === undefined) this.noteBegun(call);
    this.advance();
    const { link, session, thread, pending } = this.context;
    if (call.settled || link.progress === undefined) return call.toHandle();
    const isShort = (call.special?.short ?? call.plan.short) && call === this.head && this.outermost;
    if (thread === undefined) session.poll();
    else if (isShort && pending === 0 && driver.userDepth === 0 && !session.isPolling) this.holdFor(call);
    return call.toHandle();
  }

  /** Waits a moment for the progress thread to finish a short call, which then needs no pending handle. */
  private holdFor(call: Call): void {
    const { context } = this;
    waitInCall(context, context, Status.Waiting, () => {
      context.session.poll();
      return call.settled ? Status.Done : Status.Waiting;
    });
  }

  /** Whether every call that this queue will have has begun, and none needs this thread. */
  get isHandedOver(): boolean {
    return this.isSealed && (this.tail === undefined || (this.tail === this.lastBegun && this.tail.isHandedOver));
  }

  /** Returns whether anything moved. */
  advance(spinCount = 1): boolean {
    // A transfer that finishes at once calls back into this method. The loop below then takes another step for it.
    if (this.advancing) {
      this.reentered = true;
      return false;
    }
    const { context } = this;
    let moved = false;
    let streak = 0;
    this.advancing = true;
    while (this.head !== undefined && context.failure === undefined) {
      const call = this.head;
      this.reentered = false;
      let outcome: Outcome = 'waiting';
      try {
        const isFresh = !call.begun || (streak > 0 && call.isWhole && context.heap !== undefined);
        const isBackToBack = streak < LONGEST_STREAK && isFresh && call.plan.short;
        outcome = this.step(call, isBackToBack ? context.spinCount : spinCount, isBackToBack);
        if (outcome === 'waiting' && call.work?.isLaunched) outcome = this.runAhead(call);
        if (outcome !== 'done' && this.lastBegun?.next !== undefined) this.handOverAhead();
      } catch (thrown) {
        context.failFrom(call.describe(), thrown);
      }
      if (outcome === 'done' && context.failure === undefined) {
        this.finish(call);
        streak++;
        moved = true;
      } else if (!this.reentered || outcome === 'working') {
        moved ||= outcome === 'working';
        // A schedule has more to do, and perhaps no transfer in flight whose end would resume it.
        if (outcome === 'working' && (call.work !== undefined || (call.isWhole && context.heap === undefined)))
          driver.kick();
        break;
      }
    }
    this.advancing = false;
    return (context.failure !== undefined && this.outermost && context.advance()) || moved;
  }

  private begin(call: Call): void {
    const { context } = this;
    call.begun = true;
    call.startedAt = platform.now();
    call.prepare();
    call.round = ++context.rounds;
    this.noteBegun(call);
    context.engine.begin(call, call.round);
    if (call.special?.startsEarly !== true) return;
    call.isEarly = true;
    call.work = call.special.compose!(call);
    call.work.advance();
  }

  private noteBegun(call: Call): void {
    call.isWhole = this.context.engine.takesWhole(call);
    this.lastBegun = call;
  }

  private step(call: Call, spinCount: number, isBackToBack: boolean): Outcome {
    const { context } = this;
    if (call.begun) call.checkIntact();
    else this.begin(call);
    if (call.work !== undefined && !call.isEarly) return call.work.advance();
    if (context.failure !== undefined) return 'waiting';
    let outcome = context.engine.advance(call, spinCount);
    while (outcome === 'working' && isBackToBack && context.heap !== undefined)
      outcome = context.engine.advance(call, spinCount);
    if (outcome === 'mismatch') context.fail(this.mismatch(call));
    if (outcome !== 'agreed') return outcome;
    call.isEarly = false;
    call.work ??= call.special?.compose?.(call) ?? executeAgreed(call);
    return call.work.advance();
  }

  /** Gives the engine the calls behind those that it has, for as long as none of them needs this thread. */
  private handOverAhead(): void {
    const { context } = this;
    for (let last = this.lastBegun; last?.isHandedOver && context.failure === undefined; last = this.lastBegun) {
      const call = last.next;
      if (call === undefined || call.begun) return;
      const { op } = call.plan;
      // A scalar in a buffer is read when its call's turn comes.
      if (op instanceof PreMulSum && !op.isConstant) return;
      if (call.special?.startsEarly !== true && !context.engine.takesWhole(call)) return;
      this.begin(call);
      // An engine on this thread announces the call only when it is next advanced, so the loop must take another step.
      this.reentered = context.thread === undefined;
    }
  }

  /** Agrees on the calls behind a launched one, and launches them too. They still finish in order, each as the head. */
  private runAhead(head: Call): Outcome {
    let outcome: Outcome = 'waiting';
    let call = head.next;
    for (let depth = 1; depth < MOST_LAUNCHED && call?.special?.runsAhead; depth++, call = call.next) {
      if (call.work?.isLaunched) continue;
      if (this.context.failure !== undefined) break;
      if (this.step(call, 1, false) === 'working' || call.work?.isLaunched) outcome = 'working';
      if (!call.work?.isLaunched) break;
    }
    return outcome;
  }

  private finish(call: Call): void {
    this.head = call.next;
    if (this.head === undefined) this.tail = undefined;
    // The clock of a call that ran ahead starts when its turn comes, as any other's does.
    else if (this.head.begun) this.head.startedAt = platform.now();
    if (call === this.lastBegun) this.lastBegun = undefined;
    call.next = undefined;
    call.work = undefined;
    call.progress = undefined;
    this.lastPlan = call.plan;
    this.finished++;
    call.finish();
  }

  /** Rejects every queued call. Returns false in the middle of a step: `advance` then calls it again at its end. */
  failAll(failure: Failure): boolean {
    if (this.advancing) return false;
    let call = this.head;
    this.head = undefined;
    this.tail = undefined;
    this.lastBegun = undefined;
    for (; call !== undefined; call = call.next) {
      call.work?.cancel();
      call.fail(failure);
    }
    return true;
  }

  /** The round that the running call waits in. Later ones may have begun already. */
  get round(): number {
    const { head } = this;
    if (head?.begun !== true || head.round === 0) return this.context.rounds;
    return head.isEarly ? head.round : (head.work?.queue?.round ?? head.round);
  }

  private statements(): Statement[] {
    return Array.from({ length: this.context.size }, (_, rank) => this.context.engine.statement(rank));
  }

  private mismatch(call: Call): TuttiError {
    const { size, queue } = this.context;
    const groups = groupRanks(this.statements().map((statement, rank) => [rank, describe(statement, size)]));
    const inside = call.parent === undefined ? '' : `, inside ${call.parent.describe()},`;
    const advice = groups.every(([text]) => text.includes('sendCounts'))
      ? "Rank a's sendCounts[b] must equal rank b's recvCounts[a], and the other arguments must be the same."
      : 'Every rank must make the same calls in the same order.';
    let number = queue.finished + 1;
    for (let ahead = queue.head; call.parent === undefined && ahead !== call; ahead = ahead!.next) number++;
    const message = `collective ${number}${inside} differs between ranks.\n${tabulate(groups)}\n${advice}`;
    return new TuttiError('ERR_MISMATCH', message, { ranks: groups.length > 1 ? oddRanks(groups) : groups[0][1] });
  }
}
