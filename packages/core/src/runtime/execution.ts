/** Runs a call's schedules over any link, a few segments at a time. */
import { platform } from '#platform';
import type { Done } from '../backend/link.js';
import type { CarryingMemory } from '../backend/parts.js';
import { scalesFor } from '../calls/scales.js';
import { classFor, NO_BYTES } from '../data/arrays.js';
import { bytesAt } from '../data/bytes.js';
import type { TypedArray } from '../data/dtypes.js';
import type { Stopping, Work } from '../data/work.js';
import { Custom } from '../ops/custom-op.js';
import { PARTIAL, type FoldStep, type Span, type Step } from '../schedules/schedule.js';
import type { Call } from './call.js';
import type { Context } from './context.js';
import { Countdown } from './countdown.js';

/**
 * How many segments are in flight, unless the algorithm says more. Only a call's first `DEPTH` segments are sent eagerly,
 * which bounds what a receiver must buffer.
 */
const DEPTH = 4;
/** Transfers of collectives have keys below this, and those of point-to-point messages from here up. */
export const SEGMENT_KEYS = 2 ** 29;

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
  readonly window: number;
  readonly depth?: number;
  readonly widens?: boolean;
  schedule(segment: number): Program;
}

export interface Arrays {
  readonly input: TypedArray | undefined;
  readonly output: TypedArray | undefined;
}

interface Run {
  readonly segment: number;
  readonly steps: Program['steps'];
  readonly scratch: Uint8Array;
  readonly done: Done;
  next: number;
  transfers: number;
  task: Work | undefined;
}

export class Execution implements Work {
  private readonly input: TypedArray;
  private readonly output: TypedArray;
  private readonly recordBytes: number;
  private readonly total: number;
  private runs: Run[] = [];
  private started = 0;

  /** `closing` runs after all segments. `scalars` holds each rank's, for `preMulSum`. */
  constructor(
    private readonly context: Context,
    private readonly call: Call,
    private readonly segments: Segmented,
    private readonly closing: Program | undefined,
    private readonly scalars: readonly Uint8Array[] | undefined,
    { input, output }: Arrays = call,
  ) {
    this.input = input ?? NO_BYTES;
    this.output = output ?? NO_BYTES;
    this.recordBytes = call.plan.type.bytes * (call.plan.op?.width ?? 1);
    this.total = segments.length + (closing === undefined ? 0 : 1);
  }

  advance(): 'waiting' | 'working' | 'done' {
    while (this.runs.length < (this.segments.depth ?? DEPTH) && this.started < this.segments.length) {
      this.start(this.segments.schedule(this.started));
    }
    if (this.runs.length === 0 && this.started < this.total) this.start(this.closing!);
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
      const end = (): void => (this.giveBack(run), stopped.tick());
      const stopping = run.task?.cancel();
      if (stopping) stopping.after(end);
      else end();
    }
    return stopped;
  }

  private giveBack({ scratch }: Run): void {
    if (scratch !== NO_BYTES) this.context.link.memory.giveBack(scratch);
  }

  private start({ steps, scratch }: Program): void {
    const { context } = this;
    const run: Run = {
      segment: this.started++,
      steps,
      scratch: scratch === 0 ? NO_BYTES : context.link.memory.borrow(scratch * this.recordBytes),
      next: 0,
      transfers: 0,
      task: undefined,
      done: (error) => {
        if (error) context.fail(error);
        else if (--run.transfers === 0) context.advance();
      },
    };
    this.runs.push(run);
  }

  private resume(run: Run): void {
    const { context } = this;
    const { link, route } = context;
    const [key, eager] = [run.segment % SEGMENT_KEYS, run.segment < DEPTH];
    for (; run.next < run.steps.length && context.error === undefined; run.next++) {
      const step = run.steps[run.next];
      if (step.kind === 'wait') {
        if (run.transfers > 0) return;
      } else if (step.kind === 'fold') {
        this.fold(run, step);
      } else if (step.kind === 'task') {
        run.task ??= step.start((span) => this.bytes(run, span));
        if (run.task.advance() !== 'done') return;
        run.task = undefined;
      } else if (step.kind === 'copy') {
        const [from, to] = [this.bytes(run, step.from), this.bytes(run, step.to)];
        if (from.byteOffset !== to.byteOffset || from.buffer !== to.buffer) platform.copy(to, from);
      } else {
        const bytes = this.bytes(run, step.span);
        run.transfers++;
        if (step.kind === 'send') context.bytesSent += bytes.length;
        else context.bytesReceived += bytes.length;
        link[step.kind](route, step.peer, key, eager, bytes, run.done);
      }
    }
  }

  private bytes(run: Run, { region, offset, count }: Span): Uint8Array {
    const whole = region === 'scratch' ? run.scratch : region === 'input' ? this.input : this.output;
    const start = (offset + (region === 'scratch' ? 0 : run.segment * this.segments.window)) * this.recordBytes;
    return bytesAt(whole, start, count * this.recordBytes);
  }

  private fold(run: Run, step: FoldStep): void {
    const { call, context, scalars } = this;
    const { op, kernel, type } = call.plan;
    const sources = step.sources.map(([span]) => this.bytes(run, span));
    const targets = step.targets.map((span) => this.bytes(run, span));
    const prefixes = step.mode === 'prefixes';
    if (op instanceof Custom) {
      const Class = classFor(type, call.input);
      return context.runUserCode(`custom op '${op.name}'`, () => op.fold(Class, sources, targets, prefixes));
    }
    const { memory } = context.link;
    const isCarried = this.segments.widens === true && step.sources[0][1] === PARTIAL;
    const owners = step.sources.slice(isCarried ? 1 : 0).map(([, owner]) => owner);
    const scales =
      scalars &&
      scalesFor(
        type,
        owners.map((owner) => (owner === PARTIAL ? undefined : scalars[owner])),
      );
    const kind = kernel === 'avg' && step.mode === 'partial' ? 'sum' : kernel!;
    const spec = { dtype: type.name, op: kind, prefixes, ranks: context.size, scales };
    if (this.segments.widens !== true) return memory.fold(spec, sources, targets);
    const total = isCarried ? sources.shift() : undefined;
    (memory as CarryingMemory).carry(spec, total, sources, targets[0], step.mode === 'final');
  }
}
