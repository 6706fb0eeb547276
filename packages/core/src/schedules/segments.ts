/**
 * Cuts a call into segments, each with a schedule of its own, so that scratch memory is bounded and transfer overlaps
 * folding. Segment s covers `segmentLength` records of every block, starting at record s * `segmentLength`. A schedule's offsets
 * count from there.
 */
import type { Collective, CollectiveName } from '../backend/engine.js';
import { Builder, type Algorithm, type Schedule, type Shape, type Span } from './schedule.js';

/** The arguments of a call that its schedules depend on. All counts are in records. */
export interface Layout {
  readonly collective: Collective;
  readonly rank: number;
  readonly size: number;
  readonly root: number;
  readonly count: number;
  /** The blocks of the input and of the output, where their lengths differ. Only allToAll has two lists. */
  readonly inputCounts: readonly number[] | undefined;
  readonly outputCounts: readonly number[] | undefined;
}

const MESSAGE_BYTES = 512 * 1024;
const SCRATCH_BYTES = 4 * 1024 * 1024;

/** How many records of each block a segment covers. It is the same on every rank. */
export function segmentLengthOf(algorithm: Algorithm, { collective, size }: Layout, recordBytes: number): number {
  if (algorithm.pipeline !== undefined) return algorithm.pipeline.segmentLength;
  const holds = algorithm.holds(collective.name as CollectiveName);
  const bytes = holds === 'one' ? MESSAGE_BYTES : Math.min(MESSAGE_BYTES, SCRATCH_BYTES / size);
  return Math.max(1, Math.floor(bytes / recordBytes)) * (holds === 'slices' ? size : 1);
}

function startsOf(counts: readonly number[]): number[] {
  let total = 0;
  return counts.map((count) => {
    total += count;
    return total - count;
  });
}

export class Segments {
  readonly length: number;
  readonly depth: number | undefined;
  readonly widens: boolean | undefined;
  /**
   * The schedules built so far, by the segment's length. With equal blocks, all full segments share one schedule, and a
   * shorter last segment has another.
   */
  private readonly built = new Map<number, Schedule>();

  private sent: number | undefined = undefined;

  constructor(
    private readonly algorithm: Algorithm,
    private readonly layout: Layout,
    readonly segmentLength: number,
  ) {
    this.depth = algorithm.pipeline?.depth;
    this.widens = algorithm.widens;
    const longest = Math.max(layout.count, ...(layout.inputCounts ?? []), ...(layout.outputCounts ?? []));
    this.length = Math.max(1, Math.ceil(longest / segmentLength));
  }

  /** The name under which a backend gets `segmentLength`, in `DeviceCall.segments`. */
  get window(): number {
    return this.segmentLength;
  }

  /** The records that this rank sends for its first segment, which is as long as any. */
  get sentPerSegment(): number {
    this.sent ??= this.schedule(0).steps.reduce((sum, step) => sum + (step.kind === 'send' ? step.span.count : 0), 0);
    return this.sent;
  }

  schedule(segment: number): Schedule {
    const { count, inputCounts } = this.layout;
    if (inputCounts !== undefined) return this.build(segment);
    const key = Math.min(this.segmentLength, count - segment * this.segmentLength);
    let schedule = this.built.get(key);
    if (schedule === undefined) {
      schedule = this.build(segment);
      this.built.set(key, schedule);
    }
    return schedule;
  }

  private build(segment: number): Schedule {
    const { collective, rank, size, root, count, inputCounts, outputCounts } = this.layout;
    const clip = (whole: number): number =>
      Math.max(0, Math.min(this.segmentLength, whole - segment * this.segmentLength));
    const blocks = (region: Span['region'], many: boolean, counts: readonly number[] | undefined): Shape['input'] => {
      if (!many) return () => ({ region, offset: 0, count: clip(counts?.[rank] ?? count) });
      const starts = counts && startsOf(counts);
      return (index) => ({ region, offset: starts?.[index] ?? index * count, count: clip(counts?.[index] ?? count) });
    };
    const shape: Shape = {
      rank,
      size,
      root,
      input: blocks('input', collective.splitsInput, inputCounts),
      output: blocks('output', collective.joinsOutput, outputCounts),
      countOf: (index) => clip(inputCounts?.[index] ?? count),
    };
    const builder = new Builder();
    this.algorithm.builds[collective.name as CollectiveName]!(shape, builder);
    return builder;
  }
}
