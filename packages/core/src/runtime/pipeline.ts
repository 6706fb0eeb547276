/**
 * Runs a communicator's collectives over notes and transfers, on a rank's own thread or on its progress thread.
 *
 * A call's data does not wait for its agreement: it leaves right behind the rank's statement, and lands in scratch until
 * the ranks agree. A call starts once the one before has started its last segment, so the link does not drain between them.
 */
import { platform } from '#platform';
import type { Outcome, Statement } from '../backend/engine.js';
import type { Runnable } from './calls/blueprint.js';
import { agree } from './calls/descriptor.js';
import { scalarOf, scalesFor } from './calls/scales.js';
import { bytesOf, NO_BYTES } from '../data/arrays.js';
import type { TypedArray } from '../data/dtypes.js';
import { SMALL_WORLD } from '../schedules/selection.js';
import { Rounds, type Round } from './agreement.js';
import { DEPTH, Execution, type Clearance } from './execution.js';
import { HeadStart } from './head-start.js';
import type { Participant } from './participant.js';

/** How many calls are announced at once. It bounds the statements that a rank holds for rounds that it has not reached. */
const MOST_ANNOUNCED = 16;
/** A call's data waits while the calls before it have this many segments, which bounds what a late peer must hold. */
const MOST_SEGMENTS_AHEAD = 2 * DEPTH;

/** One call, and its state in the pipeline. */
export class PipelinedCall implements Clearance {
  /** `waiting` until the call has ended here. It is `agreed` where the data is left to the caller. */
  outcome: Outcome = 'waiting';
  /** Every rank's statement, kept only where the caller needs them. */
  statements: readonly Statement[] | undefined = undefined;
  next: PipelinedCall | undefined = undefined;
  agreement: Round | undefined = undefined;
  execution: Execution | undefined = undefined;
  /** Whether this call and all before it are known to be the same on every rank. */
  isAgreed = false;
  /** Whether a schedule has yet to move the call's data. */
  hasSchedule: boolean;
  mayWrite = false;
  /** The bytes that the call has taken from the link's `HeadStart`. They are repaid once the ranks agree. */
  aheadBytes = 0;
  /** On a progress thread, the number of the reply that tells the rank of the call's end. */
  reply = 0;

  /** Unless `isWhole` is set, the ranks only agree on the call, and its data is left to the caller. */
  constructor(
    readonly plan: Runnable,
    readonly input: TypedArray | undefined,
    readonly output: TypedArray | undefined,
    readonly round: number,
    readonly isWhole: boolean,
  ) {
    this.hasSchedule = isWhole && plan.algorithm !== 'inline';
  }

  willSend(peer: number): void {
    this.agreement!.introduceTo(peer);
  }

  mayReceive(peer: number): boolean {
    // The counts of an allToAll are known to match only from the sum over all ranks.
    return this.isAgreed || (!this.plan.balanced && this.agreement!.agreesWith(peer));
  }
}

export class Pipeline {
  private readonly rounds: Rounds;
  private readonly headStart: HeadStart;
  private readonly halted: Execution[] = [];
  private head: PipelinedCall | undefined = undefined;
  private tail: PipelinedCall | undefined = undefined;
  private isHalted = false;

  /** `onEnd` is called for each call, in their order. */
  constructor(
    private readonly own: Participant,
    private readonly onEnd?: (call: PipelinedCall) => void,
  ) {
    this.rounds = new Rounds(own);
    this.headStart = HeadStart.of(own);
  }

  add(call: PipelinedCall): void {
    // A rank may start calls before it has heard from its progress thread that an earlier one has failed.
    if (this.isHalted) return;
    if (this.tail === undefined) this.head = call;
    else this.tail.next = call;
    this.tail = call;
  }

  /** Does a bounded amount of work, and returns whether more could be done at once. It must not be re-entered. */
  step(): boolean {
    let isWorking = false;
    let areAgreed = true;
    let segmentsAhead = 0;
    let call = this.head;
    for (let depth = 0; call !== undefined && depth < MOST_ANNOUNCED && this.own.error === undefined; depth++) {
      this.announce(call);
      const round = call.agreement!;
      const differs = areAgreed && !call.isAgreed && round.isComplete && !agree(round.entries, call.plan.balanced);
      if (differs && call === this.head && round.isSent) this.end(call, 'mismatch');
      if (differs) return isWorking;
      call.isAgreed = areAgreed && round.isComplete;
      call.mayWrite = call.isAgreed || (areAgreed && this.outrunsAgreement(call));
      areAgreed = call.isAgreed;
      if (areAgreed && call.aheadBytes > 0) this.repay(call);
      if (call.hasSchedule && segmentsAhead < MOST_SEGMENTS_AHEAD) isWorking = this.execute(call) || isWorking;

      const { next } = call;
      if (call === this.head && call.isAgreed && round.isSent && !call.hasSchedule) {
        if (call.isWhole && call.plan.algorithm === 'inline') this.combine(call, round);
        this.end(call, call.isWhole ? 'done' : 'agreed');
        isWorking ||= next !== undefined;
      } else if (call.isWhole && call.plan.algorithm !== 'inline') {
        const isStarting = call.hasSchedule && call.execution?.hasStartedAll !== true;
        segmentsAhead += isStarting ? Infinity : Math.min(DEPTH, call.plan.segments().length);
      }
      call = next;
    }
    return isWorking;
  }

  private announce(call: PipelinedCall): void {
    if (call.agreement === undefined) {
      const { plan, input, isWhole } = call;
      call.agreement = this.rounds.get(call.round);
      call.agreement.state(plan, isWhole && plan.algorithm === 'inline' && input ? bytesOf(input) : NO_BYTES);
    }
    call.agreement.passOn();
  }

  /**
   * In a large world the statements take log2(p) crossings, and so does an allreduce that keeps its partial results in
   * its output. It would take twice as long if it waited for them.
   */
  private outrunsAgreement({ plan }: PipelinedCall): boolean {
    return this.own.size > SMALL_WORLD && plan.collective.name === 'allReduce';
  }

  /** Advances a call's schedule, and returns whether the schedule could do more at once. */
  private execute(call: PipelinedCall): boolean {
    const { plan } = call;
    if (call.execution === undefined && !call.isAgreed && !this.takeHeadStart(call)) return false;
    call.execution ??= new Execution(this.own, call, plan.segments(), {
      clearance: call,
      scalars: plan.kernel === 'preMulSum' ? call.agreement!.entries.map(scalarOf) : undefined,
    });
    const outcome = call.execution.advance();
    call.hasSchedule = outcome !== 'done';
    return outcome === 'working';
  }

  private takeHeadStart(call: PipelinedCall): boolean {
    const { plan } = call;
    // The scalars of a `preMulSum` come with the statements.
    if (plan.kernel === 'preMulSum') return false;
    const { length, depth = DEPTH, sentPerSegment } = plan.segments();
    const bytes = Math.min(length, depth) * sentPerSegment * plan.type.bytes;
    if (!this.headStart.take(bytes)) return false;
    call.aheadBytes = bytes;
    return true;
  }

  private repay(call: PipelinedCall): void {
    this.headStart.give(call.aheadBytes);
    call.aheadBytes = 0;
  }

  /** Makes the output of a call whose inputs have come with the statements. */
  private combine({ plan, output }: PipelinedCall, { entries }: Round): void {
    const { collective, type, kernel, firstSource, endSource } = plan;
    const { own } = this;
    own.bytesSent += plan.bytesOut;
    own.bytesReceived += plan.bytesIn;
    const bytes = plan.count * type.bytes;
    if (output === undefined || bytes === 0 || firstSource === endSource) return;
    const from = entries.slice(firstSource, endSource);
    const sources = from.map(({ payload }) =>
      collective.splitsInput ? payload.subarray(own.rank * bytes, (own.rank + 1) * bytes) : payload,
    );
    const target = bytesOf(output);
    if (kernel === undefined) {
      sources.forEach((source, i) => platform.copy(target.subarray(i * bytes, (i + 1) * bytes), source));
    } else {
      const scales = kernel === 'preMulSum' ? scalesFor(type, from.map(scalarOf)) : undefined;
      own.memory.fold({ dtype: type.name, op: kernel, prefixes: false, ranks: own.size, scales }, sources, [target]);
    }
  }

  private end(call: PipelinedCall, outcome: Outcome): void {
    const round = call.agreement!;
    call.outcome = outcome;
    if (outcome === 'mismatch' || (outcome === 'agreed' && call.plan.kernel === 'preMulSum'))
      call.statements = round.entries.map((one) => ({
        descriptor: one.descriptor.slice(),
        detail: one.detail.slice(),
      }));
    // Nothing runs after a mismatch.
    if (outcome === 'mismatch') this.halt();
    else this.head = call.next;
    if (this.head === undefined) this.tail = undefined;
    call.next = undefined;
    call.agreement = undefined;
    call.execution = undefined;
    this.rounds.end(round);
    this.onEnd?.(call);
  }

  /** The ranks that are known to have begun the oldest call that has not ended. */
  arrivals(): number[] {
    const ranks = [...this.own.route.members.keys()];
    const { head } = this;
    return head === undefined ? ranks : ranks.filter((rank) => head.agreement?.present[rank] === 1);
  }

  /** Drops every call, and any that is added later. The scratch that their transfers land in is kept until `close`. */
  halt(): void {
    this.isHalted = true;
    for (let call = this.head; call !== undefined; call = call.next) {
      this.repay(call);
      if (call.execution !== undefined) this.halted.push(call.execution);
    }
    this.head = undefined;
    this.tail = undefined;
  }

  /** Frees the pipeline's memory. The link must already have cancelled the communicator's transfers. */
  close(): void {
    this.halt();
    for (const execution of this.halted.splice(0)) execution.cancel();
    this.rounds.free();
  }
}
