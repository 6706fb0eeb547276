/**
 * Which gradients travel together, and in which order. The ranks must use the same plan, whatever order their own
 * backward passes take. So they begin with the last gradient first, and after one step they all adopt one rank's order.
 */
import type { Collectives, Communicator } from '@tutti/core';
import type { GradientSpan } from '../compressed.js';

/** The last bucket cannot travel during the backward pass, so by default it is about this share of all the bytes. */
const LAST_SHARE = 1 / 16;
/** A shorter bucket costs more to start than its overlap saves. */
const LEAST_BYTES = 16 * 1024;
const MOST_BYTES = 2 ** 20;
/** How many plans are kept for a communicator. */
const KEPT_PLANS = 64;

export interface Bucket {
  /** The positions of its gradients. */
  readonly members: readonly number[];
  /** Where they lie when all the gradients are laid end to end. Neighbours are joined. */
  readonly ranges: readonly { readonly start: number; readonly end: number }[];
}

export class BucketPlan {
  buckets: readonly Bucket[];
  /** Whether the ranks have adopted an order. The plan never changes after that. */
  isFinal = false;
  /** Until then, the newest call that may change the plan, for as long as it is pending. */
  learning: Promise<unknown> | undefined = undefined;

  /** `sent` has the positions of the gradients that travel in buckets. */
  constructor(
    readonly spans: readonly GradientSpan[],
    private readonly sent: readonly number[],
    private readonly bucketBytes: number | undefined,
  ) {
    this.buckets = this.cut(sent.toReversed());
  }

  /**
   * Adopts the first of the ranks' orders that is not empty. A gradient that it lacks goes last, where it cannot hold
   * the others up in a later step.
   */
  learn(orders: readonly (readonly number[])[]): void {
    const order = orders.find(({ length }) => length > 0);
    if (this.isFinal || order === undefined) return;
    const sent = new Set(this.sent);
    this.buckets = this.cut([...new Set([...order.filter((i) => sent.has(i)), ...this.sent.toReversed()])]);
    this.isFinal = true;
  }

  private cut(order: readonly number[]): Bucket[] {
    const bytesOf = (i: number): number => (this.spans[i].end - this.spans[i].start) * Float32Array.BYTES_PER_ELEMENT;
    const total = order.reduce((sum, i) => sum + bytesOf(i), 0);
    const full = this.bucketBytes ?? Math.min(Math.max(total * LAST_SHARE, LEAST_BYTES), MOST_BYTES);
    const lists: number[][] = [];
    let bytes = Infinity;
    for (const i of order) {
      if (bytes >= full) {
        lists.push([]);
        bytes = 0;
      }
      lists.at(-1)!.push(i);
      bytes += bytesOf(i);
    }
    return lists.map((members) => ({ members, ranges: this.rangesOf(members) }));
  }

  private rangesOf(members: readonly number[]): Bucket['ranges'] {
    const ranges: { start: number; end: number }[] = [];
    for (const i of members.toSorted((a, b) => a - b)) {
      const { start, end } = this.spans[i];
      const last = ranges.at(-1);
      if (last?.end === start) last.end = end;
      else ranges.push({ start, end });
    }
    return ranges;
  }
}

/**
 * Within one heap, the copies are the whole cost of a bucket, and the ranks make them themselves. Short buckets would
 * then hide nothing, and only add calls.
 */
function sharesHeap(comm: Partial<Communicator>): boolean {
  return comm.explain?.('allReduce', { dtype: 'f32', count: MOST_BYTES }).algorithm === 'shared-heap';
}

const plans = new WeakMap<Collectives, Map<string, BucketPlan>>();

/**
 * The plan that the ranks of `comm` have for such gradients. They make the same calls in the same order, so they also
 * keep and drop the same plans. `names` tells apart gradients of the same shapes.
 */
export function planFor(
  comm: Collectives,
  names: string,
  spans: readonly GradientSpan[],
  sent: readonly number[],
  bucketBytes: number | undefined,
): BucketPlan {
  const kept = plans.get(comm) ?? new Map<string, BucketPlan>();
  plans.set(comm, kept);
  const key = JSON.stringify([names, spans.map(({ shape }) => shape), sent, bucketBytes]);
  const plan = kept.get(key) ?? new BucketPlan(spans, sent, bucketBytes ?? (sharesHeap(comm) ? MOST_BYTES : undefined));
  kept.delete(key);
  kept.set(key, plan);
  if (kept.size > KEPT_PLANS) kept.delete(kept.keys().next().value!);
  return plan;
}
