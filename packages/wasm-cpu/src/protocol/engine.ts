/** One communicator's collectives on a shared heap. A call enters the protocol from the short path or from the queue. */
import type { TypedArray } from '@tutti/core';
import { copyBytes, type Route } from '@tutti/core/backend';
import {
  DESCRIPTOR_WORDS,
  MAX_DETAIL_BYTES,
  Status,
  type Engine,
  type EngineCall,
  type HeapAccess,
  type Outcome,
  type ShortPath,
  type Statement,
  type WindowPart,
} from '@tutti/core/internal';
import type { ProgressThread } from '../shared/progress-thread.js';
import { CallList, startsOf, methodOf } from './call-list.js';
import { ANNOTATED_WORDS, Method, type ProtocolExports } from './exports.js';
import type { Protocol } from './protocol.js';
import { CallState } from './records.js';
import { HeapRings } from './rings.js';
import { exposeInHeap } from './windows.js';

const BY_LENGTH = Method.ByLength;
const OUTCOMES: readonly Outcome[] = ['done', 'waiting', 'working', 'agreed', 'mismatch'];
/** Once the records of the listed calls take this much of the heap, further calls wait in core's queue. */
const MOST_LISTED_BYTES = 256 * 1024;

/** Runs collectives whole among ranks that share a heap. */
export class HeapEngine implements Engine, HeapAccess, ShortPath {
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
  /** The only call under way, if the progress thread could not help with it. It is kept out of `list`. */
  private lone: EngineCall | undefined = undefined;
  /** Whether the queue has begun the lone call but not yet announced it, which its first `advance` does. */
  private unannounced = false;
  /** When there is no lone call, all the calls under way are in this list, where either thread can go on with them. */
  private readonly list: CallList | undefined;
  /**
   * The peers' threads that this rank has fenced. Each is known by twice its member's rank, plus one for a progress
   * thread.
   */
  private readonly fenced = new Set<number>();

  /** Without a progress thread, work advances only while some rank is waiting for it. */
  constructor(
    readonly protocol: Protocol,
    readonly route: Route,
    private readonly seats: readonly number[],
    /** Whether the user's arrays go to private memory when the heap is full. */
    private readonly overflows: boolean,
    private readonly progressThread?: ProgressThread,
  ) {
    const { exports, heap } = protocol;
    const seat = seats[route.rank] | 0;
    this.seat = seat;
    protocol.open(route.rank, route.members, seats);
    this.inlineBytes = exports.inlineBytesOf(seat);
    this.counters = new Float64Array(heap.buffer, exports.trafficOf(seat) >>> 0, 4);
    this.rings = new HeapRings(protocol, seat, progressThread);
    this.list = progressThread && new CallList(protocol, progressThread, seat, seats.length);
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
    spins: number,
    method: Method = BY_LENGTH,
  ): Status {
    const { protocol, startCall } = this;
    const from = input === this.number ? this.numberAt : protocol.addressOf(input);
    const to = output === input ? from : protocol.addressOf(output);
    if (from !== 0 && to !== 0) return startCall(this.seat, method, codes, count, root, from, to, spins);
    protocol.input = input;
    protocol.output = output;
    const status = startCall(this.seat, method, codes, count, root, from, to, spins);
    protocol.input = undefined;
    protocol.output = undefined;
    return status;
  }

  resume(input: TypedArray | undefined, output: TypedArray | undefined, spins: number): Status {
    const { protocol, resumeCall } = this;
    protocol.input = input;
    protocol.output = output;
    const status = resumeCall(this.seat, spins);
    protocol.input = undefined;
    protocol.output = undefined;
    return status;
  }

  takesWhole({ plan, input, output }: EngineCall): boolean {
    const { protocol } = this;
    if (!plan.onHost || this.progressThread?.takesLists !== true || this.list!.bytes > MOST_LISTED_BYTES) return false;
    return methodOf(plan) !== Method.OnlyAgree && protocol.addressOf(input) !== 0 && protocol.addressOf(output) !== 0;
  }

  begin(call: EngineCall): void {
    const { list } = this;
    if (list !== undefined && (this.lone !== undefined || list.size > 0)) {
      this.listLone();
      return list.add(call, CallState.QUEUED);
    }
    this.lone = call;
    this.unannounced = true;
  }

  private listLone(): void {
    if (this.lone !== undefined) this.list!.add(this.lone, this.unannounced ? CallState.QUEUED : CallState.ANNOUNCED);
    this.lone = undefined;
    this.unannounced = false;
  }

  advance(call: EngineCall, spins: number): Outcome {
    const { list } = this;
    if (list !== undefined && list.size > 0)
      return call === list.first ? this.advanceListed(list, call, spins) : 'waiting';
    const isNew = this.unannounced;
    this.unannounced = false;
    const status = this.run(call, isNew, spins);
    this.lone = status === Status.Done || status === Status.Agreed ? undefined : call;
    if (this.lone === undefined || list === undefined) return OUTCOMES[status];
    if (call.packing !== undefined || this.protocol.exports.needsHelp(this.seat) !== 0) this.listLone();
    return OUTCOMES[status];
  }

  private advanceListed(list: CallList, call: EngineCall, spins: number): Outcome {
    list.lock();
    try {
      const state = list.stateOf(call);
      let status = state === CallState.DONE ? Status.Done : Status.Agreed;
      if (state < CallState.DONE) {
        list.setState(call, CallState.ANNOUNCED);
        status = this.run(call, state === CallState.QUEUED, spins);
      }
      if (status === Status.Done || status === Status.Agreed) list.remove(call);
      return OUTCOMES[status];
    } finally {
      list.unlock();
    }
  }

  private run(call: EngineCall, isNew: boolean, spins: number): Status {
    const { packing } = call;
    const status = isNew ? this.announceQueued(call, spins) : this.resume(call.input, call.output, spins);
    if (status === Status.Done) packing?.views.forEach((view, i) => copyBytes(view, packing.slots[i]));
    return status;
  }

  private announceQueued({ plan, input, output, packing }: EngineCall, spins: number): Status {
    const { exports, heap } = this.protocol;
    const { descriptor, detail, count, root } = plan;
    this.annotate(descriptor, detail);
    const starts = startsOf(plan, this.seats.length);
    if (starts !== undefined)
      new Float64Array(heap.buffer, exports.startsOf(this.seat) >>> 0, starts.length).set(starts);
    packing?.views.forEach((view, i) => copyBytes(packing.slots[i], view));
    return this.start(descriptor[0], count, root, input, output, spins, methodOf(plan));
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
    this.list?.clear();
    this.lone = undefined;
    const outs = this.route.members.flatMap((_, member) => [this.isOut(member, false), this.isOut(member, true)]);
    return !outs.includes(false);
  }

  /**
   * Whether a member's own thread, or its progress thread, can no longer write this rank's memory. A running thread
   * soon leaves that memory. A paused one might never do so, and is fenced.
   */
  private isOut(member: number, inBackground: boolean): boolean {
    const { exports, link } = this.protocol;
    const rank = this.route.members[member];
    if (member === this.route.rank || exports.isBusy(this.seat, member, Number(inBackground)) === 0) return true;
    if (link.hasExited(rank)) return true;
    const thread = 2 * member + Number(inBackground);
    if (!this.fenced.has(thread)) {
      if (!link.isPaused(rank, inBackground)) return false;
      exports.prepareFence(this.seat, member);
      if (!link.fence(rank, inBackground)) return false;
      this.fenced.add(thread);
    }
    // The thread may have resumed just before the signal, which takes a moment to reach a running thread.
    return link.isPaused(rank, inBackground);
  }

  expose(bytes: number): WindowPart | undefined {
    try {
      return exposeInHeap(this, bytes);
    } catch (error) {
      if (this.overflows) return undefined;
      throw error;
    }
  }

  get haltedAt(): number {
    return this.protocol.exports.haltedOf(this.seat) >>> 0;
  }

  asleepAt(member: number): number {
    return this.protocol.link.asleepAt(this.route.members[member]);
  }

  wake(member: number): void {
    this.protocol.link.wake(this.route.members[member]);
  }

  giveBackAtEnd(block: Uint8Array): void {
    this.protocol.addLeftover(this.seat, block);
  }

  traffic(): [number, number] {
    const [sent, received, messagesSent, messagesReceived] = this.counters;
    return [sent + messagesSent, received + messagesReceived];
  }

  close(): void {
    this.list?.clear();
    this.rings.posted?.clear();
    this.counters = this.counters.slice();
    this.protocol.halting.delete(this);
    this.protocol.close(this.route.rank, this.seats);
  }
}
