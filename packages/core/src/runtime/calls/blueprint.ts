/** A plan as plain data, from which a rank or its progress thread builds the same schedules. */
import type { CollectiveName, Plan } from '../../backend/engine.js';
import type { Route } from '../../backend/link.js';
import { TYPES, type DType } from '../../data/dtypes.js';
import type { KernelOp } from '../../data/ops/reduction.js';
import { ALGORITHMS } from '../../schedules/algorithms/index.js';
import { twoLevel } from '../../schedules/algorithms/two-level.js';
import type { Hosts } from '../../schedules/hosts.js';
import { Segments, segmentLengthOf } from '../../schedules/segments.js';
import { COLLECTIVES, readersOf, sourcesOf } from './collectives.js';

export interface Blueprint {
  readonly collective: keyof typeof COLLECTIVES;
  readonly dtype: DType;
  readonly count: number;
  readonly root: number;
  readonly kernel: KernelOp | undefined;
  readonly algorithm: string;
  /** Elements to a record. */
  readonly width: number;
  readonly counts: readonly number[] | undefined;
  readonly recvCounts: readonly number[] | undefined;
  /** Whether a running total is kept in f32, because the dtype is narrower. */
  readonly widens: boolean;
}

/** Where a rank stands in its communicator. */
export interface Standing extends Pick<Route, 'rank'> {
  readonly size: number;
  readonly hosts: Hosts | undefined;
}

/** A plan that core can run over any link. */
export class Runnable implements Plan {
  readonly collective: Plan['collective'];
  readonly type: Plan['type'];
  readonly count: number;
  readonly root: number;
  readonly kernel: KernelOp | undefined;
  readonly algorithm: string;
  readonly firstSource: number;
  readonly endSource: number;
  readonly balanced: boolean;
  /** The bytes that peers take from this rank, and it from them, where the data moves without a schedule. */
  readonly bytesOut: number;
  readonly bytesIn: number;
  private cut: Segments | undefined;

  /** `segmentScale` multiplies the length of each segment. */
  constructor(
    readonly blueprint: Blueprint,
    readonly descriptor: Int32Array,
    readonly detail: Uint8Array,
    protected readonly standing: Standing,
    private readonly segmentScale = 1,
  ) {
    const { rank, size } = standing;
    const { count, root, counts, recvCounts } = blueprint;
    const collective = COLLECTIVES[blueprint.collective];
    this.collective = collective;
    this.type = TYPES[blueprint.dtype];
    this.count = count;
    this.root = root;
    this.kernel = blueprint.kernel;
    this.algorithm = blueprint.algorithm;
    [this.firstSource, this.endSource] = sourcesOf(collective, rank, size, root);
    this.balanced = recvCounts !== undefined;
    const bytes = blockLength(count, counts, recvCounts) * this.type.bytes;
    const ownSource = this.firstSource <= rank && rank < this.endSource ? 1 : 0;
    this.bytesIn = bytes * (this.endSource - this.firstSource - ownSource);
    this.bytesOut = bytes * readersOf(collective, rank, size, root);
  }

  segments(): Segments {
    if (this.cut !== undefined) return this.cut;
    const { collective, type, count, root } = this;
    const { width, counts, recvCounts, widens } = this.blueprint;
    const [inputCounts, outputCounts] = [counts, recvCounts ?? counts].map((list) => list?.map((one) => one / width));
    const { rank, size, hosts } = this.standing;
    const layout = { collective, rank, size, root, count: count / width, inputCounts, outputCounts };
    const recordBytes = type.bytes * width;
    const load = { collective: collective.name as CollectiveName, bytes: count * type.bytes, recordBytes, widens };
    const algorithm = ALGORITHMS.get(this.algorithm) ?? twoLevel(hosts!, load);
    this.cut = new Segments(algorithm, layout, segmentLengthOf(algorithm, layout, recordBytes) * this.segmentScale);
    return this.cut;
  }
}

/**
 * The length of the longest block. Only the two ends of an allToAll's block know its count, so those counts are not
 * used.
 */
export function blockLength(count: number, counts: Blueprint['counts'], recvCounts: Blueprint['recvCounts']): number {
  return counts === undefined || recvCounts !== undefined ? count : Math.max(...counts);
}
