/** One thread's instance of the protocol, and what that asks of JavaScript: plain arrays, memory, and waking a peer. */
import type { TypedArray } from '@tutti/core';
import { GETTERS } from '@tutti/core/internal';
import type { Heap } from '../heap/heap.js';
import { PAGE_BYTES } from '../heap/pages.js';
import type { ProtocolExports } from './exports.js';
import { PlainArrays } from './plain-arrays.js';

/** The address given for a buffer that this rank does not need in a call. The address given for a plain array is 0. */
const UNUSED = 1;

const { buffer: bufferOf, byteOffset: byteOffsetOf } = GETTERS;

/** Words with different writers lie this far apart. */
const APART = 128;
/**
 * Seats start at this many different offsets in their pages, or their lines would all compete for one set of the cache.
 */
const SKEWS = 16;
/** A rank with this many stages moves one from an idle communicator before it takes another. */
const KEPT_STAGES = 4;

/** What the protocol needs from its link. Ranks are world ranks. */
export interface ProtocolLink {
  /** The address of the word that is not 0 while a rank sleeps. */
  asleepAt(rank: number): number;
  wake(rank: number): void;
  hasExited(rank: number): boolean;
  /** The address of the word in which this rank records the fence that it is inside. */
  readonly writingAt: number;
  /**
   * `isPaused`, `fence` and `unfence` work as in `HostShare`. A rank that is a thread never counts as paused, as it
   * cannot be fenced.
   */
  isPaused(rank: number, inBackground: boolean): boolean;
  fence(rank: number, inBackground: boolean): boolean;
  unfence(fence: number): void;
}

/** The protocol of ranks that share a heap, as one thread runs it. */
export class Protocol {
  readonly exports: ProtocolExports;
  /**
   * The plain arrays of the call into WebAssembly that is under way. They are dropped after it, so that they can be
   * collected.
   */
  input: TypedArray | undefined = undefined;
  output: TypedArray | undefined = undefined;
  /** The engines that have halted while some peer may still be writing their memory. */
  readonly halting = new Set<{ halt(): boolean }>();
  private readonly buffer: ArrayBufferLike;
  private readonly seatBytes: number;
  private kernels = 0;
  /** This rank's seats that have a stage, with the one that has had it longest first. */
  private readonly staged = new Set<number>();

  /** `ranks` is the most that a communicator can have. */
  constructor(
    readonly heap: Heap,
    ranks: number,
    readonly link: ProtocolLink,
  ) {
    this.buffer = heap.buffer;
    const plain = new PlainArrays(heap.buffer);
    this.exports = heap.instantiate({
      copyIn: (address: number, offset: number, bytes: number) =>
        plain.copyIn(address >>> 0, this.input!, offset, bytes),
      copyOut: (address: number, offset: number, bytes: number) =>
        plain.copyOut(address >>> 0, this.output!, offset, bytes),
      wake: (rank: number) => link.wake(rank),
      unfence: (fence: number) => link.unfence(fence >>> 0),
      takeStage: (seat: number) => this.takeStage(seat >>> 0),
      takeBlock: (bytes: number) => this.takeBlock(bytes, 0),
    }) as unknown as ProtocolExports;
    this.seatBytes = this.exports.seatBytes(ranks);
  }

  /** An array's address for the protocol, as a signed 32-bit integer, which V8 passes without a conversion. */
  addressOf(array: TypedArray | undefined): number {
    if (array === undefined) return UNUSED;
    // The offset is read first, because asking a short plain array for its buffer makes V8 create one.
    const offset = byteOffsetOf.call(array);
    return offset !== 0 && bufferOf.call(array) === this.buffer ? offset | 0 : 0;
  }

  /** Sets aside a rank's seat in a future communicator, and returns its address. */
  reserve(worldRank: number): number {
    const seat = this.takeBlock(this.seatBytes, worldRank % SKEWS);
    this.exports.formatSeat(seat);
    return seat;
  }

  /** Frees a seat that no communicator will use. */
  release(seat: number): void {
    this.giveBlock(seat, this.seatBytes);
  }

  open(rank: number, members: readonly number[], seats: readonly number[]): void {
    const { exports } = this;
    if (this.kernels === 0) {
      this.kernels = this.heap.arena.take(exports.kernelTableBytes());
      exports.listKernels(this.kernels);
    }
    exports.openSeat(seats[rank], rank, seats.length, this.kernels, this.link.writingAt);
    members.forEach((member, i) => exports.addMember(seats[rank], i, seats[i], this.link.asleepAt(member), member));
  }

  /** Peers may still read what this rank wrote last, so the last to close frees every rank's memory. */
  close(rank: number, seats: readonly number[]): void {
    const { exports } = this;
    this.staged.delete(seats[rank]);
    if (exports.closeSeat(seats[rank]) === 0) return;
    for (const seat of seats) {
      const [stage, outbox] = [exports.stageOf(seat) >>> 0, exports.outboxOf(seat) >>> 0];
      if (stage !== 0) this.heap.arena.give(stage, exports.stageBytes());
      if (outbox !== 0) this.giveBlock(outbox, exports.outboxBytes(seat));
      this.freeLeftovers(seat);
      this.release(seat);
    }
  }

  /** Adds a block of scratch to a seat's list. Its first two words become the link to the next block, and its length. */
  addLeftover(seat: number, block: Uint8Array): void {
    const { words } = this.heap;
    const head = this.exports.leftoversOf(seat) >>> 2;
    words.set([words[head], block.length], block.byteOffset / 4);
    words[head] = block.byteOffset;
  }

  private freeLeftovers(seat: number): void {
    const { heap } = this;
    let address = heap.words[this.exports.leftoversOf(seat) >>> 2] >>> 0;
    while (address !== 0) {
      const [next, length] = new Uint32Array(heap.buffer, address, 2);
      heap.giveBack(heap.view(address, length));
      address = next;
    }
  }

  private takeStage(seat: number): number {
    const { exports, staged } = this;
    let stage = 0;
    for (const other of staged.size < KEPT_STAGES ? [] : staged) {
      stage = exports.yieldStage(other);
      if (stage === 0) continue;
      staged.delete(other);
      break;
    }
    stage ||= this.heap.arena.take(exports.stageBytes());
    staged.add(seat);
    return stage;
  }

  private takeBlock(bytes: number, skew: number): number {
    return (Math.ceil(this.heap.arena.take(paddedBytes(bytes)) / APART) + skew) * APART;
  }

  private giveBlock(address: number, bytes: number): void {
    this.heap.arena.give(address, paddedBytes(bytes));
  }
}

/** Pads a block so that it gets pages of its own, which any thread may free. */
const paddedBytes = (bytes: number): number => Math.max(bytes + SKEWS * APART, 0.75 * PAGE_BYTES);
