/** A byte stream from one thread to another. Each end owns one position, on a cache line of its own. */
import { copyBytes, type Outbound, type Sink } from '@tutti/core/backend';
import { lengthOf } from '@tutti/core/internal';
import type { Heap } from '../heap/heap.js';

const WRITTEN = 0;
const READ = 32;
/**
 * Set by a writer that found the ring full. It lies on the reader's cache line, as the reader checks it after every
 * read.
 */
const WANTS_ROOM = 33;
const HEADER_BYTES = 256;
/** Positions are published this often, so that the reader copies out while the writer copies in. */
const STRIDE_BYTES = 32 * 1024;

class Ring {
  protected readonly control: Int32Array;
  protected readonly data: Uint8Array;
  protected position = 0;

  constructor(
    heap: Heap,
    address: number,
    bytes: number,
    protected readonly wakePeer: () => void,
  ) {
    this.control = new Int32Array(heap.buffer, address, HEADER_BYTES / 4);
    this.data = heap.view(address + HEADER_BYTES, bytes - HEADER_BYTES);
  }

  protected publish(word: number, count: number): void {
    this.position = (this.position + count) % this.data.length;
    Atomics.store(this.control, word, this.position);
  }
}

export class RingWriter extends Ring implements Outbound {
  private pieces: { readonly bytes: Uint8Array; readonly length: number }[] = [];
  private offset = 0;
  private drained: (() => void) | undefined;

  /** Resets the ring. It must be called before the reader is told of it. */
  format(): this {
    this.control.fill(0);
    return this;
  }

  write(pieces: readonly Uint8Array[], drained: () => void): boolean {
    this.pieces = pieces.map((bytes) => ({ bytes, length: bytes.length }));
    this.push();
    if (this.pieces.length > 0) this.drained = drained;
    return this.pieces.length === 0;
  }

  /** Goes on with a write that did not fit. Returns whether anything moved. */
  poll(): boolean {
    const { drained } = this;
    if (drained === undefined || !this.push()) return false;
    if (this.pieces.length === 0) {
      this.drained = undefined;
      drained();
    }
    return true;
  }

  /** One byte stays unused, or a full ring would look empty. */
  private room(): number {
    const { length } = this.data;
    return (Atomics.load(this.control, READ) - this.position - 1 + length) % length;
  }

  /** Writes at most one ring's worth, so that a fast reader cannot keep this thread here. */
  private push(): boolean {
    const { data } = this;
    let room = this.room();
    if (room === 0) {
      Atomics.store(this.control, WANTS_ROOM, 1);
      room = this.room();
      if (room === 0) return false;
    }
    while (room > 0 && this.pieces.length > 0) {
      const { bytes, length } = this.pieces[0];
      const count = Math.min(length - this.offset, room, data.length - this.position, STRIDE_BYTES);
      // The frame keeps its length even if its buffer was taken away. Zeroing its commit voids it.
      if (lengthOf(bytes) === length) {
        copyBytes(
          data.subarray(this.position, this.position + count),
          bytes.subarray(this.offset, this.offset + count),
        );
      } else {
        this.pieces[1]?.bytes.fill(0);
      }
      this.publish(WRITTEN, count);
      this.wakePeer();
      room -= count;
      this.offset = (this.offset + count) % length;
      if (this.offset === 0) this.pieces.shift();
    }
    if (this.pieces.length > 0) Atomics.store(this.control, WANTS_ROOM, 1);
    return true;
  }
}

export class RingReader extends Ring {
  /** Feeds the sink all that the ring holds now. Returns whether the ring held any bytes. */
  poll(sink: Sink): boolean {
    const { control, data } = this;
    const end = Atomics.load(control, WRITTEN);
    if (end === this.position) return false;
    while (this.position !== end) {
      const count = Math.min((end > this.position ? end : data.length) - this.position, STRIDE_BYTES);
      sink.feed(data.subarray(this.position, this.position + count));
      this.publish(READ, count);
      if (Atomics.load(control, WANTS_ROOM) === 1 && Atomics.exchange(control, WANTS_ROOM, 0) === 1) this.wakePeer();
    }
    return true;
  }
}
