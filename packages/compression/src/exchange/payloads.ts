/**
 * Wraps a codec for the routes of a `Step`. A payload lies in a `room` that may be a little longer than it, and the
 * codec is never called on an empty slice.
 */
import { checkInteger } from '../checks.js';
import type { Codec, Floats } from '../compressor.js';
import { clear, roundUp } from '../floats.js';

export class Payloads {
  constructor(
    private readonly codec: Codec,
    private readonly width: number,
  ) {}

  /**
   * The room for a payload of `length` values. It is a whole number of floats, so that each of several payloads in a
   * row is aligned.
   */
  roomFor(length: number): number {
    return roundUp(this.bytesFor(length), this.width);
  }

  encode(values: Floats, room: Uint8Array): void {
    clear(room);
    if (values.length > 0) this.codec.encode(values, room.subarray(0, this.bytesFor(values.length)));
  }

  decode(room: Uint8Array, target: Floats, sign: 1 | -1): void {
    if (target.length > 0) this.codec.decode(room.subarray(0, this.bytesFor(target.length)), target, sign);
  }

  check(from: number, room: Uint8Array, length: number): void {
    if (length > 0)
      blaming(from, () => this.codec.check?.(room.subarray(0, this.bytesFor(length)), length, this.width));
  }

  /** Adds a rank's payload to `target`. */
  receive(from: number, room: Uint8Array, target: Floats): void {
    this.check(from, room, target.length);
    blaming(from, () => this.decode(room, target, 1));
  }

  private bytesFor(length: number): number {
    return length === 0 ? 0 : checkInteger('Codec', 'byteLength()', this.codec.byteLength(length, this.width), 0);
  }
}

/** Runs `read`, and names `rank` as the sender of a corrupt payload if it throws. */
function blaming(rank: number, read: () => void): void {
  try {
    read();
  } catch (cause) {
    const why = cause instanceof Error ? cause.message : String(cause);
    throw new Error(`the payload of rank ${rank} is corrupt: ${why}`, { cause });
  }
}
