/**
 * The averaging of one backward pass's gradients. They are laid end to end in one array as they are made, and each
 * bucket of that array starts to travel once it and the buckets before it are complete.
 *
 * Every rank sends every bucket, also one whose loss has thrown. Only then do the ranks tell each other how it went.
 */
import type { Tensor } from '@tensorflow/tfjs-core';
import type { Collectives, Handle } from '@tutti/core';
import { lengthOf } from '../averaging.js';
import type { SharedOptions, Values } from '../tensors.js';
import type { Bucket, BucketPlan } from './bucket-plan.js';
import { callInOrder, ignore } from './call-order.js';
import { read, takeArray } from './host-memory.js';

/**
 * The progress thread has room for only so many copies of buckets. With more gradients than this, the rank reads `done`
 * before each bucket, which frees the copies of those that have arrived. With fewer, that would only make the thread poll.
 */
const LARGE_BYTES = 2 ** 26;

/** Writes what this rank contributes for one gradient, which may be null. It must fill all of `target`. */
export type Write = (target: Float32Array, gradient: Values | undefined, position: number) => void;

export function copy(target: Float32Array, values: Values | undefined): void {
  if (values === undefined) target.fill(0);
  else target.set(values);
}

export class Exchange {
  /** This rank's contributions, which become the averages as the buckets arrive. The caller may give it back then. */
  readonly values: Float32Array;
  /** The positions of the gradients that are not null, in the order of their making. */
  readonly made: number[] = [];
  /** The first error in making or reading a gradient, or in sending a bucket. */
  failure: { readonly error: unknown } | undefined = undefined;
  /** The reads that did not finish at once, by their gradients' positions. They never reject. */
  readonly reads = new Map<number, Promise<void>>();
  private readonly added = new Set<number>();
  private readonly sends: Promise<unknown>[] = [];
  private newest: Handle<unknown> | undefined = undefined;

  /** Unless `isEager` is set, the gradients are only collected. */
  constructor(
    private readonly comm: Collectives,
    private readonly plan: BucketPlan,
    private readonly options: SharedOptions,
    private readonly isEager: boolean,
    private readonly write: Write = copy,
  ) {
    this.values = takeArray(lengthOf(plan.spans));
  }

  /** Takes a gradient, unless it has been given before. */
  add(position: number, gradient: Tensor | undefined): void {
    if (this.added.has(position)) return;
    const { start, end } = this.plan.spans[position];
    const write = (values?: Values): void => this.write(this.values.subarray(start, end), values, position);
    if (gradient === undefined) write();
    else {
      const reading = read(gradient, write)?.catch(this.fail);
      if (reading !== undefined) this.reads.set(position, reading);
      this.made.push(position);
    }
    this.added.add(position);
    if (this.isEager) this.sendCompleteBuckets();
  }

  /** Counts the gradients that have not come as null, which completes every bucket. */
  close(): void {
    for (const position of this.plan.spans.keys()) this.add(position, undefined);
  }

  /** Resolves once the gradients have been read, and the buckets have arrived or failed. */
  async settle(): Promise<void> {
    await Promise.all([...this.reads.values(), ...this.sends]);
  }

  /** Sends gradients that were only collected, and have all been read. */
  sendAll(): void {
    for (const bucket of this.plan.buckets) this.track(() => this.send(bucket));
  }

  /** Keeps an error, unless there has been one before. */
  readonly fail = (error: unknown): void => {
    this.failure ??= { error };
  };

  private track(send: () => Handle<unknown>): void {
    try {
      this.sends.push(send().catch(this.fail));
    } catch (error) {
      this.sends.push(Promise.resolve(this.fail(error)));
    }
  }

  private sendCompleteBuckets(): void {
    const { comm, plan, sends, added } = this;
    while (plan.buckets[sends.length]?.members.every((position) => added.has(position))) {
      const bucket = plan.buckets[sends.length];
      const reads = bucket.members.flatMap((position) => this.reads.get(position) ?? []);
      const ready = reads.length > 0 ? Promise.all(reads) : undefined;
      this.track(() => callInOrder(comm, ready, () => this.send(bucket), ignore));
    }
  }

  private send({ ranges }: Bucket): Handle<unknown> {
    const { comm, values } = this;
    if (values.byteLength > LARGE_BYTES) void this.newest?.done;
    const arrays = ranges.map(({ start, end }) => values.subarray(start, end));
    const options = { ...this.options, op: 'avg' } as const;
    this.newest = arrays.length === 1 ? comm.allReduce(arrays[0], options) : comm.allReduceBucketed(arrays, options);
    return this.newest;
  }
}
