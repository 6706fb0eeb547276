/** Runs a call's schedules over any link, a few segments at a time. */
import { platform } from '#platform';
import type { Done } from '../backend/link.js';
import type { CarryingMemory } from '../backend/parts.js';
import type { Runnable } from './calls/blueprint.js';
import { scalesFor } from './calls/scales.js';
import { NO_BYTES } from '../data/arrays.js';
import { bytesAt } from '../data/bytes.js';
import type { TypedArray } from '../data/dtypes.js';
import type { Stopping, Work } from '../data/work.js';
import { PARTIAL, type FoldStep, type Span, type Step } from '../schedules/schedule.js';
import { Countdown } from './countdown.js';
import type { Participant } from './participant.js';

/**
 * How many segments are in flight, unless the algorithm asks for more. They must be enough to last a round trip of the
 * link.
 */
export const DEPTH = 4;
/** Transfers of collectives have keys below this, and those of point-to-point messages from here up. */
export const SEGMENT_KEYS = 2 ** 29;
/** Several calls may be under way, so a key holds the low bits of a call's round above those of its segment. */
const [KEYED_ROUNDS, KEYED_SEGMENTS] = [2 ** 9, 2 ** 20];

/** Work on a device, which holds the later steps until it is done. */
export interface TaskStep {
  readonly kind: 'task';
  start(bytes: (span: Span) => Uint8Array): Work;
}

/** A schedule, to which staging may have added tasks. */
export interface Program {
  readonly steps: readonly (Step | TaskStep)[];
  readonly scratch: number;
}

export interface Segmented {
  readonly length: number;
  /** How many records of every block one segment covers. */
  readonly segmentLength: number;
  readonly depth?: number;
  readonly widens?: boolean;
  schedule(segment: number): Program;
}

export interface Arrays {
  readonly input: TypedArray | undefined;
  readonly output: TypedArray | undefined;
}

/** What a schedule may do before the ranks have agreed on its call. */
export interface Clearance {
  /** Whether the schedule may write the caller's memory, and not only scratch. */
  readonly mayWrite: boolean;
  willSend(peer: number): void;
  mayReceive(peer: number): boolean;
}

/** The parts of an execution that only some calls have. */
export interface Extras {
  /** Absent if the ranks have already agreed on the call. */
  readonly clearance?: Clearance;
  /** A schedule that runs after all the segments. */
  readonly closing?: Program;
  /** Each rank's scalar, for `preMulSum`. */
  readonly scalars?: readonly Uint8Array[];
  /** A custom op's fold, which is used instead of the kernels. */
  readonly fold?: (sources: Uint8Array[], targets: Uint8Array[], prefixes: boolean) => void;
}

export interface Executed extends Arrays {
  readonly plan: Runnable;
  readonly round: number;
}

type Transfer = Extract<Step, { kind: 'send' | 'recv' }>;

interface Run {
  readonly segment: number;
  readonly steps: Program['steps'];
  readonly scratch: Uint8Array;
  readonly done: Done;
  next: number;
  transfers: number;
  /** The receives that wait for their clearance, while the sends after them go ahead. */
  held: Transfer[] | undefined;
  task: Work | undefined;
}

const isScratch = ({ region }: Span): boolean => region === 'scratch';

export class Execution implements Work {
  private readonly plan: Runnable;
  private readonly input: TypedArray;
  private readonly output: TypedArray;
  private readonly recordBytes: number;
  private readonly firstKey: number;
  private readonly total: number;
  /**
   * How many segments are sent without waiting for their receives, which bounds what a receiver must hold. Where every
   * rank needs data from every other, no rank can get further ahead than its segments in flight, so all segments are
   * eager.
   */
  private readonly eagerSegments: number;
  private runs: Run[] = [];
  private started = 0;

  constructor(
    private readonly own: Participant,
    { plan, round, input, output }: Executed,
    private readonly segments: Segmented,
    private readonly extras: Extras,
  ) {
    const { collective, blueprint } = plan;
    this.plan = plan;
    this.input = input ?? NO_BYTES;
    this.output = output ?? NO_BYTES;
    this.recordBytes = plan.type.bytes * blueprint.width;
    this.firstKey = (round % KEYED_ROUNDS) * KEYED_SEGMENTS;
    this.total = segments.length + (extras.closing === undefined ? 0 : 1);
    const isMutual = collective.from === 'all' && !collective.onlyRootReceives && blueprint.counts === undefined;
    this.eagerSegments = isMutual ? Infinity : DEPTH;
  }

  get hasStartedAll(): boolean {
    return this.started === this.total;
  }

  advance(): 'waiting' | 'working' | 'done' {
    while (this.runs.length < (this.segments.depth ?? DEPTH) && this.started < this.segments.length) {
      this.start(this.segments.schedule(this.started));
    }
    if (this.runs.length === 0 && this.started < this.total) this.start(this.extras.closing!);
    const before = this.runs.length;
    for (const run of this.runs) this.resume(run);
    this.runs = this.runs.filter((run) => {
      const finished = run.transfers === 0 && run.next === run.steps.length;
      if (finished) this.giveBack(run);
      return !finished;
    });
    if (this.started === this.total) return this.runs.length === 0 ? 'done' : 'waiting';
    return this.runs.length < before ? 'working' : 'waiting';
  }

  cancel(): Stopping {
    const stopped = new Countdown(this.runs.length);
    for (const run of this.runs.splice(0)) {
      const end = (): void => {
        this.giveBack(run);
        stopped.tick();
      };
      const stopping = run.task?.cancel();
      if (stopping) stopping.after(end);
      else end();
    }
    return stopped;
  }

  private giveBack({ scratch }: Run): void {
    if (scratch !== NO_BYTES) this.own.memory.giveBack(scratch);
  }

  private start({ steps, scratch }: Program): void {
    const { own } = this;
    const run: Run = {
      segment: this.started++,
      steps,
      scratch: scratch === 0 ? NO_BYTES : own.memory.borrow(scratch * this.recordBytes),
      next: 0,
      transfers: 0,
      held: undefined,
      task: undefined,
      done: (error) => {
        if (error) own.fail(error);
        else if (--run.transfers === 0) own.advance();
      },
    };
    this.runs.push(run);
  }

  private resume(run: Run): void {
    const { own } = this;
    const mayWrite = this.extras.clearance?.mayWrite ?? true;
    while (run.held !== undefined && own.error === undefined && this.isCleared(run.held[0])) {
      const step = run.held.shift()!;
      if (run.held.length === 0) run.held = undefined;
      this.transfer(run, step);
    }
    for (; run.next < run.steps.length && own.error === undefined; run.next++) {
      const step = run.steps[run.next];
      if (step.kind === 'wait') {
        if (run.transfers > 0) return;
      } else if (step.kind === 'fold') {
        if (!mayWrite && !step.targets.every(isScratch)) return;
        this.fold(run, step);
      } else if (step.kind === 'task') {
        run.task ??= step.start((span) => this.bytes(run, span));
        if (run.task.advance() !== 'done') return;
        run.task = undefined;
      } else if (step.kind === 'copy') {
        if (!mayWrite && !isScratch(step.to)) return;
        const [from, to] = [this.bytes(run, step.from), this.bytes(run, step.to)];
        if (from.byteOffset !== to.byteOffset || from.buffer !== to.buffer) platform.copy(to, from);
      } else {
        run.transfers++;
        if (step.kind === 'send' || (run.held === undefined && this.isCleared(step))) {
          this.transfer(run, step);
        } else {
          run.held ??= [];
          run.held.push(step);
        }
      }
    }
  }

  private isCleared({ peer, span }: Transfer): boolean {
    const { clearance } = this.extras;
    return clearance === undefined || ((clearance.mayWrite || isScratch(span)) && clearance.mayReceive(peer));
  }

  private transfer(run: Run, { kind, peer, span }: Transfer): void {
    const { own } = this;
    const bytes = this.bytes(run, span);
    if (kind === 'send') {
      this.extras.clearance?.willSend(peer);
      own.bytesSent += bytes.length;
    } else {
      own.bytesReceived += bytes.length;
    }
    const key = this.firstKey + (run.segment % KEYED_SEGMENTS);
    own.streams[kind](own.route, peer, key, run.segment < this.eagerSegments, bytes, run.done);
  }

  private bytes(run: Run, { region, offset, count }: Span): Uint8Array {
    if (region === 'scratch') return bytesAt(run.scratch, offset * this.recordBytes, count * this.recordBytes);
    const whole = region === 'input' ? this.input : this.output;
    const start = (offset + run.segment * this.segments.segmentLength) * this.recordBytes;
    return bytesAt(whole, start, count * this.recordBytes);
  }

  private fold(run: Run, step: FoldStep): void {
    const { scalars, fold } = this.extras;
    const { kernel, type } = this.plan;
    const sources = step.sources.map(([span]) => this.bytes(run, span));
    const targets = step.targets.map((span) => this.bytes(run, span));
    const prefixes = step.mode === 'prefixes';
    if (fold !== undefined) return fold(sources, targets, prefixes);
    const { memory, size } = this.own;
    const isCarried = this.segments.widens === true && step.sources[0][1] === PARTIAL;
    const scales =
      scalars &&
      scalesFor(
        type,
        step.sources.slice(isCarried ? 1 : 0).map(([, owner]) => (owner === PARTIAL ? undefined : scalars[owner])),
      );
    const kind = kernel === 'avg' && step.mode === 'partial' ? 'sum' : kernel!;
    const spec = { dtype: type.name, op: kind, prefixes, ranks: size, scales };
    if (this.segments.widens !== true) return memory.fold(spec, sources, targets);
    const total = isCarried ? sources.shift() : undefined;
    (memory as CarryingMemory).carry(spec, total, sources, targets[0], step.mode === 'final');
  }
}
