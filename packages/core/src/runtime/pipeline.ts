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
export class Flight implements Clearance {
  /** `waiting` until the call has ended here. It is `agreed` where the data is left to the caller. */
  outcome: Outcome = 'waiting';
  /** Every rank's statement, kept only where the caller needs them. */
  statements: readonly Statement[] | undefined = undefined;
  next: Flight | undefined = undefined;
  agreement: Round | undefined = undefined;
  execution: Execution | undefined = undefined;
  /** Whether this call and all before it are known to be the same on every rank. */
  isAgreed = false;
  /** Whether a schedule has yet to move the call's data. */
  hasSchedule: boolean;
  mayWrite = false;
  /**
   * The bytes that the call has taken from the link's `HeadStart`. They are repaid once the ranks
   * agree.
   */
  aheadBytes = 0;
  /** On a progress thread, the number of the reply that tells the rank of the call's end. */
  reply = 0;

  /**
   * Unless `isWhole` is set, the ranks only agree on the call, and its data is left to the caller.
   */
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
  private head: Flight | undefined = undefined;
  private tail: Flight | undefined = undefined;
  private isHalted = false;

  /** `onEnd` is called for each call, in their order. */
  constructor(
    private readonly own: Participant,
    private readonly onEnd?: (flight: Flight) => void,
  ) {
    this.rounds = new Rounds(own);
    this.headStart = HeadStart.of(own);
  }

  add(flight: Flight): void {
    // A rank may start calls before it has heard from its progress thread that an earlier one has failed.
    if (this.isHalted) return;
    if (this.tail === undefined) this.head = flight;
    else this.tail.next = flight;
    this.tail = flight;
  }

  /** Does a bounded amount of work, and returns whether more could be done at once. It must not be re-entered. */
  step(): boolean {
    let isWorking = false;
    let areAgreed = true;
    let segmentsAhead = 0;
    let flight = this.head;
    for (let depth = 0; flight !== undefined && depth < MOST_ANNOUNCED && this.own.error === undefined; depth++) {
      this.announce(flight);
      const round = flight.agreement!;
      const differs = areAgreed && !flight.isAgreed && round.isComplete && !agree(round.entries, flight.plan.balanced);
      if (differs && flight === this.head && round.isSent) this.end(flight, 'mismatch');
      if (differs) return isWorking;
      flight.isAgreed = areAgreed && round.isComplete;
      flight.mayWrite = flight.isAgreed || (areAgreed && this.outrunsAgreement(flight));
      areAgreed = flight.isAgreed;
      if (areAgreed && flight.aheadBytes > 0) this.repay(flight);
      if (flight.hasSchedule && segmentsAhead < MOST_SEGMENTS_AHEAD) isWorking = this.execute(flight) || isWorking;

      const { next } = flight;
      if (flight === this.head && flight.isAgreed && round.isSent && !flight.hasSchedule) {
        if (flight.isWhole && flight.plan.algorithm === 'inline') this.combine(flight, round);
        this.end(flight, flight.isWhole ? 'done' : 'agreed');
        isWorking ||= next !== undefined;
      } else if (flight.isWhole && flight.plan.algorithm !== 'inline') {
        const isStarting = flight.hasSchedule && flight.execution?.hasStartedAll !== true;
        segmentsAhead += isStarting ? Infinity : Math.min(DEPTH, flight.plan.segments().length);
      }
      flight = next;
    }
    return isWorking;
  }

  private announce(flight: Flight): void {
    if (flight.agreement === undefined) {
      const { plan, input, isWhole } = flight;
      flight.agreement = this.rounds.get(flight.round);
      flight.agreement.state(plan, isWhole && plan.algorithm === 'inline' && input ? bytesOf(input) : NO_BYTES);
    }
    flight.agreement.passOn();
  }

  /**
   * In a large world the statements take log2(p) crossings, and so does an allreduce that keeps its partial results in
   * its output. It would take twice as long if it waited for them.
   */
  private outrunsAgreement({ plan }: Flight): boolean {
    return this.own.size > SMALL_WORLD && plan.collective.name === 'allReduce';
  }

  /** Advances a call's schedule, and returns whether the schedule could do more at once. */
  private execute(flight: Flight): boolean {
    const { plan } = flight;
    if (flight.execution === undefined && !flight.isAgreed && !this.takeHeadStart(flight)) return false;
    flight.execution ??= new Execution(this.own, flight, plan.segments(), {
      clearance: flight,
      scalars: plan.kernel === 'preMulSum' ? flight.agreement!.entries.map(scalarOf) : undefined,
    });
    const outcome = flight.execution.advance();
    flight.hasSchedule = outcome !== 'done';
    return outcome === 'working';
  }

  private takeHeadStart(flight: Flight): boolean {
    const { plan } = flight;
    // The scalars of a `preMulSum` come with the statements.
    if (plan.kernel === 'preMulSum') return false;
    const { length, depth = DEPTH, sentPerSegment } = plan.segments();
    const bytes = Math.min(length, depth) * sentPerSegment * plan.type.bytes;
    if (!this.headStart.take(bytes)) return false;
    flight.aheadBytes = bytes;
    return true;
  }

  private repay(flight: Flight): void {
    this.headStart.give(flight.aheadBytes);
    flight.aheadBytes = 0;
  }

  /** Makes the output of a call whose inputs have come with the statements. */
  private combine({ plan, output }: Flight, { entries }: Round): void {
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

  private end(flight: Flight, outcome: Outcome): void {
    const round = flight.agreement!;
    flight.outcome = outcome;
    if (outcome === 'mismatch' || (outcome === 'agreed' && flight.plan.kernel === 'preMulSum'))
      flight.statements = round.entries.map((one) => ({
        descriptor: one.descriptor.slice(),
        detail: one.detail.slice(),
      }));
    // Nothing runs after a mismatch.
    if (outcome === 'mismatch') this.halt();
    else this.head = flight.next;
    if (this.head === undefined) this.tail = undefined;
    flight.next = undefined;
    flight.agreement = undefined;
    flight.execution = undefined;
    this.rounds.end(round);
    this.onEnd?.(flight);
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
    for (let flight = this.head; flight !== undefined; flight = flight.next) {
      this.repay(flight);
      if (flight.execution !== undefined) this.halted.push(flight.execution);
    }
    this.head = undefined;
    this.tail = undefined;
  }

  /**
   * Frees the pipeline's memory. The link must already have cancelled the communicator's transfers.
   */
  close(): void {
    this.halt();
    for (const execution of this.halted.splice(0)) execution.cancel();
    this.rounds.free();
  }
}
