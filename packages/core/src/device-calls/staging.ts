/**
 * Runs a call on any device over the host's link. Each segment's schedule is rewritten to work in scratch memory alone:
 * it first loads the input that it reads, has the device do its folds, and last stores the output that it wrote.
 */
import { isEightBitFloat } from '../runtime/calls/device-selection.js';
import { viewAs } from '../data/arrays.js';
import { DEVICE_OPS, type Device, type DeviceOp } from '../data/device.js';
import type { TypedArray } from '../data/dtypes.js';
import type { Region } from '../data/region.js';
import type { Steps } from '../data/work.js';
import { DriverRegion } from '../device/base-device.js';
import type { Mirror } from '../device/mirror.js';
import { inChunks, withTemporary } from '../device/regions.js';
import type { Call } from '../runtime/call.js';
import type { Arrays, Program, Segmented, TaskStep } from '../runtime/execution.js';
import { PARTIAL, type FoldStep, type Span, type Step } from '../schedules/schedule.js';
import type { Segments } from '../schedules/segments.js';
import { Job } from './job.js';

/** A run of the input or output, and where it is held in scratch. */
interface StagedSpan {
  readonly span: Span;
  readonly inScratch: Span;
}

function spansOf(step: Step): readonly Span[] {
  if (step.kind === 'fold') return [...step.sources.map(([span]) => span), ...step.targets];
  return step.kind === 'copy' ? [step.from, step.to] : step.kind === 'wait' ? [] : [step.span];
}

/** The fewest spans that cover the same records. */
function merge(spans: Span[]): Span[] {
  const merged: Span[] = [];
  for (const span of spans.sort((a, b) => a.offset - b.offset)) {
    const last = merged.at(-1);
    if (last === undefined || last.offset + last.count < span.offset) merged.push(span);
    else merged[merged.length - 1] = { ...last, count: Math.max(last.count, span.offset + span.count - last.offset) };
  }
  return merged;
}

function relocate(step: Step, move: (span: Span) => Span): Step {
  if (step.kind === 'wait') return step;
  if (step.kind === 'copy') return { ...step, from: move(step.from), to: move(step.to) };
  if (step.kind !== 'fold') return { ...step, span: move(step.span) };
  const sources = step.sources.map(([span, owner]) => [move(span), owner] as const);
  return { ...step, sources, targets: step.targets.map(move) };
}

/** The arrays on which a call's own schedules can run, which saves their copies into scratch and out of it. */
export function* arraysOfMirrors(
  { plan }: Call,
  from: Mirror | undefined,
  to: Mirror | undefined,
): Generator<Promise<Uint8Array>, Arrays, unknown> {
  const segments = plan.segments();
  const width = plan.op?.width ?? 1;
  const spans = Array.from({ length: segments.length }, (_, i) => segments.schedule(i).steps.flatMap(spansOf));
  const input = spans.flat().some(({ region, count }) => region === 'input' && count > 0)
    ? yield* from!.read()
    : undefined;
  let output: TypedArray | undefined;
  spans.forEach((ofSegment, i) => {
    for (const { region, offset, count } of ofSegment) {
      const begin = (offset + i * segments.segmentLength) * width;
      if (region === 'output' && count > 0) output = to!.write(begin, begin + count * width);
    }
  });
  return { input, output };
}

/** The op that a device runs for a call, unless its folds are the host's. */
function opOn(device: Device, { plan: { kernel, type, request } }: Call): DeviceOp | undefined {
  // For 'avg', the device sums and the host divides. Narrow floats are excepted, as their sum could overflow where
  // their average does not.
  const op = DEVICE_OPS.find((name) => name === (kernel === 'avg' && type.kind === 'float' ? 'sum' : kernel));
  const onHost = request.reproducible || (request.memory === 'own' && isEightBitFloat(type));
  return op !== undefined && !onHost && device.supports(type.name, op) ? op : undefined;
}

export class StagedSegments implements Segmented {
  readonly length: number;
  readonly segmentLength: number;
  private readonly segments: Segments;
  private readonly op: DeviceOp | undefined;

  constructor(
    private readonly call: Call,
    private readonly input: Region | undefined,
    private readonly output: Region | undefined,
    private readonly device: Device | undefined,
  ) {
    this.segments = call.plan.segments();
    this.length = this.segments.length;
    this.segmentLength = this.segments.segmentLength;
    this.op = device && opOn(device, call);
  }

  schedule(segment: number): Program {
    const schedule = this.segments.schedule(segment);
    const spans = schedule.steps.flatMap(spansOf);
    let { scratch } = schedule;
    const stagedSpansOf = (region: Span['region']): StagedSpan[] =>
      merge(spans.filter((span) => span.region === region)).map((span) => {
        scratch += span.count;
        return { span, inScratch: { region: 'scratch', offset: scratch - span.count, count: span.count } };
      });
    const staged = { input: stagedSpansOf('input'), output: stagedSpansOf('output') };
    const move = ({ region, offset, count }: Span): Span => {
      if (region === 'scratch') return { region, offset, count };
      const { span, inScratch } = staged[region].findLast((one) => one.span.offset <= offset)!;
      return { region: 'scratch', offset: inScratch.offset + offset - span.offset, count };
    };
    const body = schedule.steps.map((step) => relocate(step, move));
    const steps: Program['steps'] = [
      this.task((array) => this.transfer(this.input, 'load', segment, staged.input, array)),
      ...body.flatMap<Step | TaskStep>((step) => (step.kind === 'fold' ? this.fold(step) : [step])),
      { kind: 'wait' },
      this.task((array) => this.transfer(this.output, 'store', segment, staged.output, array)),
    ];
    return { steps, scratch };
  }

  private task(steps: (array: (span: Span) => TypedArray) => Steps): TaskStep {
    const { call } = this;
    const { context } = call.scope;
    return {
      kind: 'task',
      start: (bytes) =>
        new Job(
          context,
          call,
          steps((span) => viewAs(call.plan.type, bytes(span))),
        ),
    };
  }

  private *transfer(
    region: Region | undefined,
    move: 'load' | 'store',
    segment: number,
    staged: readonly StagedSpan[],
    array: (span: Span) => TypedArray,
  ): Steps {
    const width = this.call.plan.op?.width ?? 1;
    for (const { span, inScratch } of staged) {
      yield* inChunks(region!, move, (span.offset + segment * this.segmentLength) * width, array(inScratch));
    }
  }

  private fold(step: FoldStep): (Step | TaskStep)[] {
    if (this.op === undefined || step.sources.length === 1) return [step];
    const sources = step.sources.map(([span]) => span);
    const prefixes = step.mode === 'prefixes';
    const onDevice = this.task((array) => this.reduce(sources.map(array), step.targets.map(array), prefixes));
    if (this.call.plan.kernel !== 'avg' || step.mode === 'partial') return [onDevice];
    return [onDevice, { ...step, sources: [[step.targets[0], PARTIAL]] }];
  }

  private reduce(sources: readonly TypedArray[], targets: readonly TypedArray[], prefixes: boolean): Steps {
    const device = this.device!;
    const op = this.op!;
    const { type } = this.call.plan;
    const { length } = sources[0];
    return withTemporary(device, type, length, (total, totalBuffer) =>
      withTemporary(device, type, length, function* (next, nextBuffer) {
        yield* inChunks(total, 'store', 0, sources[0]);
        for (let k = 1; k < sources.length; k++) {
          // A prefix may be written over the next source, so that is uploaded first.
          yield* inChunks(next, 'store', 0, sources[k]);
          if (prefixes) yield* inChunks(total, 'load', 0, targets[k - 1]);
          if (total instanceof DriverRegion) yield total.reduce(op, next as DriverRegion);
          else yield Promise.resolve(device.reduce(op, nextBuffer, totalBuffer));
        }
        for (const target of prefixes ? targets.slice(-1) : targets) yield* inChunks(total, 'load', 0, target);
      }),
    );
  }
}
