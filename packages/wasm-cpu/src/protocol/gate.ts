/**
 * The gate of a window in a shared heap. `protocol/fence.hpp`, in the kernels, describes the fence that a gate
 * maintains.
 */
import type { Gate } from '@tutti/core/internal';
import type { Protocol } from './protocol.js';

/** The words of a fence before its ranges, and those of each range. */
const [HEAD_WORDS, RANGE_WORDS] = [2, 4];

export const fenceBytes = (ranges: number): number => 4 * (HEAD_WORDS + RANGE_WORDS * ranges);

/**
 * The gate's loads and stores are plain, as atomic ones would double the cost of a short access. A store is then seen a
 * few nanoseconds late, and at once if its thread is paused. That is soon enough, because a failing rank looks for
 * writers again after it has told its peers.
 */
export class HeapGate implements Gate {
  private readonly writing: Int32Array;
  private readonly halted: Int32Array;
  private readonly fence: number;

  /**
   * `room` is the address at which the fence is written. It has `fenceBytes` for the `guarded` blocks, and lies outside
   * them.
   */
  constructor(
    private readonly protocol: Protocol,
    seat: number,
    room: number,
    guarded: readonly Uint8Array[],
  ) {
    const { exports, heap, link } = protocol;
    this.writing = new Int32Array(heap.buffer, link.writingAt, 1);
    this.halted = new Int32Array(heap.buffer, exports.haltedOf(seat) >>> 0, 1);
    this.fence = room | 0;
    const ranges = guarded.flatMap(({ byteOffset, length }) => [byteOffset, length, 0, 0]);
    heap.words.set([exports.voidedOf(seat), guarded.length, ...ranges], room / 4);
  }

  get isOpen(): boolean {
    return this.halted[0] === 0;
  }

  enter(): boolean {
    this.writing[0] = this.fence;
    return this.halted[0] === 0 || this.leave();
  }

  leave(): boolean {
    this.writing[0] = 0;
    if (this.halted[0] === 0) return true;
    this.protocol.link.unfence(this.fence >>> 0);
    return false;
  }
}
