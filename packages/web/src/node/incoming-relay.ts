/**
 * Makes a visitor's messages of what one peer writes to it. Long data is read straight into a message of a megabyte, which
 * saves the gateway a copy. It also saves the browser most of its work, which goes by the number of messages.
 */
import type { Sink } from '@tutti/core/backend';
import { HEADER_BYTES, MAX_DATA_BYTES } from '../protocol.js';

/** A read of at least this much suggests that more is waiting in the kernel. */
const LONG_READ_BYTES = 64 * 1024;
const MOST_SPARE_BUFFERS = 8;

/** New buffers of this size would cost page faults, and make V8 collect often. */
const spare: Buffer[] = [];

/** Sends a message, which has room for its header and holds `heldBytes` of memory until `sent` is called. */
export type SendData = (message: Buffer, heldBytes: number, sent?: () => void) => void;

export class IncomingRelay implements Sink {
  /** The message that is being filled. It leaves once the socket has nothing more to read. */
  private buffer: Buffer | undefined;
  private length = 0;

  constructor(private readonly send: SendData) {}

  destination(): Uint8Array | undefined {
    return this.buffer?.subarray(this.length);
  }

  filled(count: number): void {
    this.length += count;
    this.flush();
  }

  feed(bytes: Uint8Array): void {
    this.flush();
    const isLong = bytes.length >= LONG_READ_BYTES;
    this.length = HEADER_BYTES + bytes.length;
    const buffer = isLong
      ? (spare.pop() ?? Buffer.allocUnsafe(HEADER_BYTES + MAX_DATA_BYTES))
      : Buffer.allocUnsafe(this.length);
    buffer.set(bytes, HEADER_BYTES);
    if (!isLong) return this.send(buffer, buffer.length);
    this.buffer = buffer;
    queueMicrotask(this.flush);
  }

  readonly flush = (): void => {
    const { buffer } = this;
    if (buffer === undefined) return;
    this.buffer = undefined;
    this.send(buffer.subarray(0, this.length), buffer.length, () => {
      if (spare.length < MOST_SPARE_BUFFERS) spare.push(buffer);
    });
  };
}
