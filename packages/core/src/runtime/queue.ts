/** Runs collectives in call order: each is agreed on, then done by the engine or by a schedule. */
import { platform } from '#platform';
import type { Outcome, Statement } from '../backend/engine.js';
import { COLLECTIVES } from '../calls/collectives.js';
import { describe, stateShort } from '../calls/descriptor.js';
import { scalarOf } from '../calls/scales.js';
import { TYPES } from '../data/dtypes.js';
import type { Work } from '../data/work.js';
import { TuttiError } from '../errors.js';
import { groupRanks, oddRanks, tabulate } from '../wording.js';
import type { Call } from './call.js';
import type { Context } from './context.js';
import { driver } from './driver.js';
import { Execution } from './execution.js';
import type { Failure, Handle } from './handle.js';

const BY_MESSAGES = { algorithm: 'dissemination' };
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
  advancing = false;
  private tail: Call | undefined = undefined;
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
    this.advance();
    const { link, session } = this.context;
    if (call.settled) return call.toHandle();
    if (link.progress !== undefined) session.poll();
    else if (call === this.head && (call.special?.short ?? call.plan.short) && this.outermost && driver.userDepth === 0)
      link.linger?.(call);
    return call.toHandle();
  }

  /** Returns whether anything moved. */
  advance(spinCount = 1): boolean {
    // A transfer that finishes at once calls back into this method. The loop below then takes another step for it.
    if (this.advancing) return !(this.reentered = true);
    const { context } = this;
    let moved = false;
    let streak = 0;
    this.advancing = true;
    while (this.head !== undefined && context.failure === undefined) {
      const call = this.head;
      this.reentered = false;
      let outcome: Outcome = 'waiting';
      try {
        const isBackToBack = streak < LONGEST_STREAK && !call.begun && call.plan.short;
        outcome = this.step(call, isBackToBack ? context.spinCount : spinCount, isBackToBack);
        if (outcome === 'waiting' && call.work?.isLaunched) outcome = this.runAhead(call);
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
        if (outcome === 'working' && call.work !== undefined) driver.kick();
        break;
      }
    }
    this.advancing = false;
    return (context.failure !== undefined && this.outermost && context.advance()) || moved;
  }

  private step(call: Call, spinCount: number, isBackToBack: boolean): Outcome {
    const { context } = this;
    const { engine } = context;
    if (!call.begun) {
      call.begun = true;
      call.startedAt = platform.now();
      call.prepare();
      engine.begin(call.operands, ++context.rounds);
    } else {
      call.checkIntact();
      if (call.work !== undefined) return call.work.advance();
    }
    let outcome = engine.advance(call.operands, spinCount);
    while (outcome === 'working' && isBackToBack) outcome = engine.advance(call.operands, spinCount);
    if (outcome === 'done' && context.sharedEngine === undefined) {
      context.bytesSent += call.plan.bytesOut;
      context.bytesReceived += call.plan.bytesIn;
    } else if (outcome === 'mismatch') {
      context.fail(this.mismatch(call));
    } else if (outcome === 'agreed') {
      call.work = call.special?.compose?.(call) ?? this.execution(call);
      return call.work.advance();
    }
    return outcome;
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

  private execution(call: Call): Work {
    const { context } = this;
    const { plan } = call;
    const scalars = plan.kernel === 'preMulSum' ? this.statements().map((one) => scalarOf(one).slice()) : undefined;
    // A custom op may throw on any rank, and then no rank's handle may resolve. So the call ends with a barrier.
    const barrier =
      plan.op?.kind === 'custom'
        ? context.planner.plan(COLLECTIVES.barrier, TYPES.u8, 0, undefined, 0, BY_MESSAGES)
        : undefined;
    return new Execution(context, call, plan.segments(), barrier?.segments().schedule(0), scalars);
  }

  private finish(call: Call): void {
    this.head = call.next;
    if (this.head === undefined) this.tail = undefined;
    // The clock of a call that ran ahead starts when its turn comes, as any other's does.
    else if (this.head.begun) this.head.startedAt = platform.now();
    call.next = call.work = undefined;
    this.lastPlan = call.plan;
    this.finished++;
    call.finish();
  }

  /** Rejects every queued call. Returns false in the middle of a step: `advance` then calls it again at its end. */
  failAll(failure: Failure): boolean {
    if (this.advancing) return false;
    let call = this.head;
    this.head = this.tail = undefined;
    for (; call !== undefined; call = call.next) {
      call.work?.cancel();
      call.fail(failure);
    }
    return true;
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
