/** One communicator's collectives on a shared heap. A call enters the protocol from the short path or from the queue. */
import type { TypedArray } from '@tutti/core';
import {
  DESCRIPTOR_WORDS,
  MAX_DETAIL_BYTES,
  type EngineCall,
  type Outcome,
  type Route,
  type Statement,
} from '@tutti/core/backend';
import { Status, type CountedPlan, type SharedEngine, type ShortPath } from '@tutti/core/internal';
import type { ProgressThread } from '../shared/progress-thread.js';
import { Way, type ProtocolExports } from './exports.js';
import type { Protocol } from './protocol.js';
import { HeapRings } from './rings.js';

const BY_LENGTH = Way.ByLength;
const OUTCOMES: readonly Outcome[] = ['done', 'waiting', 'working', 'agreed', 'mismatch'];
/** An annotation is a descriptor's last words, the length of the detail, and the detail. */
const ANNOTATED_WORDS = 4;

/** Runs collectives whole among ranks that share a heap. */
export class HeapEngine implements SharedEngine, ShortPath {
  readonly inlineBytes: number;
  readonly sharesHeap = true;
  readonly shortPath = this;
  readonly rings: HeapRings;
  readonly number: Float64Array;
  readonly bigint: BigInt64Array;
  readonly seat: number;
  private readonly numberAt: number;
  private readonly annotation: Int32Array;
  private readonly annotatedDetail: Uint8Array;
  /** The seat's counts of bytes, or a copy of them once it has closed. */
  private counters: Float64Array;
  private readonly startCall: ProtocolExports['start'];
  private readonly resumeCall: ProtocolExports['resume'];
  /** The queue has begun a call, which its first `advance` announces. */
  private unannounced = false;
  /** The progress thread's entry for the call under way. */
  private offer: number | undefined = undefined;
  /** The members that this rank has told to give up its memory. */
  private readonly fenced = new Set<number>();

  /** Without a progress thread, work advances only while some rank is waiting for it. */
  constructor(
    readonly protocol: Protocol,
    readonly route: Route,
    private readonly seats: readonly number[],
    private readonly progressThread?: ProgressThread,
  ) {
    const { exports, heap } = protocol;
    const seat = (this.seat = seats[route.rank] | 0);
    protocol.open(route.rank, route.members, seats);
    this.inlineBytes = exports.inlineBytesOf(seat);
    this.counters = new Float64Array(heap.buffer, exports.trafficOf(seat) >>> 0, 2);
    this.rings = new HeapRings(protocol, seat);
    this.numberAt = exports.numberOf(seat);
    this.number = new Float64Array(heap.buffer, this.numberAt >>> 0, 1);
    this.bigint = new BigInt64Array(heap.buffer, this.numberAt >>> 0, 1);
    const annotationAt = exports.annotationOf(seat) >>> 0;
    this.annotation = new Int32Array(heap.buffer, annotationAt, ANNOTATED_WORDS + 1);
    this.annotatedDetail = heap.view(annotationAt + this.annotation.byteLength, MAX_DETAIL_BYTES);
    this.startCall = exports.start;
    this.resumeCall = exports.resume;
  }

  annotate(descriptor: Int32Array, detail: Uint8Array): void {
    const { annotation } = this;
    for (let word = 0; word < ANNOTATED_WORDS; word++)
      annotation[word] = descriptor[DESCRIPTOR_WORDS - ANNOTATED_WORDS + word];
    annotation[ANNOTATED_WORDS] = detail.length;
    if (detail.length > 0) this.annotatedDetail.set(detail);
  }

  start(
    codes: number,
    count: number,
    root: number,
    input: TypedArray | undefined,
    output: TypedArray | undefined,
    looks: number,
    way: Way = BY_LENGTH,
  ): Status {
    const { protocol, startCall } = this;
    const from = input === this.number ? this.numberAt : protocol.addressOf(input);
    const to = output === input ? from : protocol.addressOf(output);
    if (from !== 0 && to !== 0) return startCall(this.seat, way, codes, count, root, from, to, looks);
    protocol.input = input;
    protocol.output = output;
    const status = startCall(this.seat, way, codes, count, root, from, to, looks);
    protocol.input = protocol.output = undefined;
    return status;
  }

  resume(input: TypedArray | undefined, output: TypedArray | undefined, looks: number): Status {
    const { protocol, resumeCall } = this;
    protocol.input = input;
    protocol.output = output;
    const status = resumeCall(this.seat, looks);
    protocol.input = protocol.output = undefined;
    return status;
  }

  begin(): void {
    this.unannounced = true;
  }

  advance(call: EngineCall, looks = 1): Outcome {
    const { progressThread } = this;
    if (this.offer !== undefined) progressThread!.beat(this.offer);
    const status = this.unannounced ? this.announceQueued(call, looks) : this.resume(call.input, call.output, looks);
    // The round's words are reused, so the call is over only once the progress thread is out of them.
    if (status === Status.Done) return this.withdraw() ? 'done' : 'waiting';
    if (this.offer === undefined && this.protocol.exports.needsHelp(this.seat) !== 0)
      this.offer = progressThread?.offer(this.seat);
    return OUTCOMES[status];
  }

  private announceQueued({ plan, input, output }: EngineCall, looks: number): Status {
    const { algorithm, descriptor, detail, count, root, type, blocks } = plan as CountedPlan;
    const way = algorithm === 'inline' ? Way.Inline : algorithm === 'shared-heap' ? Way.SharedHeap : Way.OnlyAgree;
    this.unannounced = false;
    this.annotate(descriptor, detail);
    if (blocks !== undefined && way === Way.SharedHeap) {
      const { exports, heap } = this.protocol;
      const stride = this.seats.length + 1;
      const starts = new Float64Array(heap.buffer, exports.startsOf(this.seat) >>> 0, 2 * stride);
      [blocks.input, blocks.output].forEach((counts, table) => {
        starts[table * stride] = 0;
        counts.reduce((end, one, i) => (starts[table * stride + i + 1] = end + one * type.bytes), 0);
      });
    }
    return this.start(descriptor[0], count, root, input, output, looks, way);
  }

  private withdraw(): boolean {
    if (this.offer !== undefined && this.progressThread!.withdraw(this.offer)) this.offer = undefined;
    return this.offer === undefined;
  }

  hasArrived(rank: number): boolean {
    return this.protocol.exports.hasArrived(this.seat, rank) !== 0;
  }

  statement(rank: number): Statement {
    const { exports, heap } = this.protocol;
    const [descriptor, detail] = [exports.descriptorOf(this.seat, rank) >>> 2, exports.detailOf(this.seat, rank) >>> 2];
    return {
      descriptor: heap.words.slice(descriptor, descriptor + DESCRIPTOR_WORDS),
      detail: heap.view(4 * (detail + 1), heap.words[detail]),
    };
  }

  halt(): boolean {
    this.protocol.exports.halt(this.seat);
    this.protocol.halting.add(this);
    const inside = this.route.members.filter((_, member) => !this.isOut(member));
    return this.withdraw() && inside.length === 0;
  }

  /**
   * Whether a member can no longer write this rank's memory. One that is running soon leaves it. One that is paused
   * might never do so, and is fenced.
   */
  private isOut(member: number): boolean {
    const { exports, neighbourhood } = this.protocol;
    const rank = this.route.members[member];
    if (member === this.route.rank || exports.isBusy(this.seat, member) === 0 || neighbourhood.hasExited(rank))
      return true;
    if (!this.fenced.has(member)) {
      if (!neighbourhood.isPaused(rank)) return false;
      exports.prepareFence(this.seat, member);
      if (!neighbourhood.fence(rank)) return false;
      this.fenced.add(member);
    }
    // It may have resumed just before the signal, which takes a moment to reach a running thread.
    return neighbourhood.isPaused(rank);
  }

  traffic(): [number, number] {
    return [this.counters[0], this.counters[1]];
  }

  close(): void {
    this.counters = this.counters.slice();
    this.protocol.halting.delete(this);
    this.protocol.close(this.route.rank, this.seats);
  }
}
