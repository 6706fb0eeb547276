/** Cuts a byte stream into frames, and puts each body where its handler wants it. */
import { copyBytes, type Sink } from '@tutti/core/backend';
import { lengthOf } from '@tutti/core/internal';
import { HEADER_BYTES, readHeader, type Header } from './frames.js';

export interface FrameHandler {
  /**
   * Returns the buffer that a frame's body goes to. If it returns nothing, the reader keeps the body and hands it to
   * `finish`.
   */
  destinationOf(header: Header): Uint8Array | undefined;
  /** `body` is valid only during the call. */
  finish(header: Header, body: Uint8Array | undefined): void;
  /** Reports that the stream broke the protocol. The handler must then stop the reader. */
  corrupt(thrown: unknown): void;
}

export class FrameReader implements Sink {
  private readonly partial = new Uint8Array(HEADER_BYTES);
  private partialLength = 0;
  /** Holds a body that spans several reads, if the handler gave no destination for it. */
  private spill = new Uint8Array(0);
  private header: Header | undefined;
  /** Where the current body goes; nowhere once it has been abandoned. */
  private body: Uint8Array | undefined;
  private hasDestination = false;
  private received = 0;
  private stopped = false;

  constructor(private readonly handler: FrameHandler) {}

  /** The header of the frame whose body is being read straight into the handler's destination, if there is one. */
  get arriving(): Header | undefined {
    return this.hasDestination ? this.header : undefined;
  }

  /** Copies what has arrived of the current body to a new destination, and has the rest of it go there too. */
  redirect(destination: Uint8Array): void {
    copyBytes(destination.subarray(0, this.received), this.body!.subarray(0, this.received));
    this.body = destination;
  }

  abandon(): void {
    this.body = undefined;
  }

  stop(): void {
    this.stopped = true;
    this.abandon();
  }

  destination(): Uint8Array | undefined {
    // A body that is shorter than it was has been transferred or resized by its owner.
    if (this.body !== undefined && lengthOf(this.body) !== this.header?.length) this.abandon();
    return this.body?.subarray(this.received);
  }

  filled(count: number): void {
    try {
      if (!this.stopped) this.advance(count);
    } catch (thrown) {
      this.handler.corrupt(thrown);
    }
  }

  feed(bytes: Uint8Array): void {
    try {
      for (let at = 0; at < bytes.length && !this.stopped;) {
        at = this.header === undefined ? this.takeHeader(bytes, at) : this.takeBody(this.header, bytes, at);
      }
    } catch (thrown) {
      this.handler.corrupt(thrown);
    }
  }

  private takeHeader(bytes: Uint8Array, at: number): number {
    const count = Math.min(HEADER_BYTES - this.partialLength, bytes.length - at);
    const end = at + count;
    if (count < HEADER_BYTES) {
      this.partial.set(bytes.subarray(at, end), this.partialLength);
      this.partialLength = (this.partialLength + count) % HEADER_BYTES;
      if (this.partialLength > 0) return end;
    }
    const header = count < HEADER_BYTES ? readHeader(this.partial, 0) : readHeader(bytes, at);
    const destination = this.handler.destinationOf(header);
    if (destination === undefined && end + header.length <= bytes.length) {
      this.handler.finish(header, bytes.subarray(end, end + header.length));
      return end + header.length;
    }
    this.header = header;
    this.hasDestination = destination !== undefined;
    if (destination === undefined && this.spill.length < header.length) this.spill = new Uint8Array(header.length);
    this.body = destination ?? this.spill.subarray(0, header.length);
    this.received = 0;
    this.advance(0);
    return end;
  }

  private takeBody(header: Header, bytes: Uint8Array, at: number): number {
    const count = Math.min(header.length - this.received, bytes.length - at);
    const destination = this.destination();
    if (destination !== undefined) copyBytes(destination.subarray(0, count), bytes.subarray(at, at + count));
    this.advance(count);
    return at + count;
  }

  private advance(count: number): void {
    const { header, body, hasDestination } = this;
    this.received += count;
    if (this.received < header!.length) return;
    this.header = undefined;
    this.body = undefined;
    this.hasDestination = false;
    this.handler.finish(header!, hasDestination ? undefined : body);
  }
}
