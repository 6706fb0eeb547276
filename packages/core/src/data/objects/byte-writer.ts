/**
 * Writes counts, strings and bytes, one after another. Long runs of bytes are copied only by `finish`, once the total
 * is known to be within the limit.
 */
import { platform } from '#platform';
import { checkObjectSize } from '../object-size.js';
import { SHORT_STRING, Tag } from './format.js';

const FIRST_BYTES = 64;
const LONGEST_PIECE = 2 ** 20;
const LONG_BYTES = 256;
const encoder = new TextEncoder();
const doubles = new DataView(new ArrayBuffer(8));
const bytesOfDouble = new Uint8Array(doubles.buffer);

export class ByteWriter {
  private readonly pieces: Uint8Array[] = [];
  private total = 0;
  private piece = new Uint8Array(FIRST_BYTES);
  private at = 0;

  private keep(piece: Uint8Array): void {
    this.total += piece.length;
    checkObjectSize('the object', this.total);
    this.pieces.push(piece);
  }

  private reserve(bytes: number): Uint8Array {
    if (this.at + bytes <= this.piece.length) return this.piece;
    this.keep(this.piece.subarray(0, this.at));
    this.at = 0;
    this.piece = new Uint8Array(Math.max(bytes, Math.min(4 * this.total, LONGEST_PIECE)));
    return this.piece;
  }

  /** Writes an unsigned integer as LEB128. Tags are written this way too. */
  count(count: number): void {
    const piece = this.reserve(5);
    for (; count > 0x7f; count >>>= 7) piece[this.at++] = count | 0x80;
    piece[this.at++] = count;
  }

  double(value: number): void {
    const piece = this.reserve(8);
    doubles.setFloat64(0, value, true);
    for (let i = 0; i < 8; i++) piece[this.at++] = bytesOfDouble[i];
  }

  /**
   * Reserves four bytes for the distance to a later position. Call the returned function at that position to fill them.
   */
  pointer(): () => void {
    const piece = this.reserve(4);
    const { at, length } = this;
    this.at += 4;
    return (): void => {
      for (let i = 0; i < 4; i++) piece[at + i] = (this.length - length) >>> (8 * i);
    };
  }

  get length(): number {
    return this.total + this.at;
  }

  bytes(bytes: Uint8Array): void {
    this.count(bytes.length);
    this.raw(bytes);
  }

  /** Writes bytes without a count before them. */
  raw(bytes: Uint8Array): void {
    if (bytes.length < LONG_BYTES) {
      this.reserve(bytes.length).set(bytes, this.at);
      this.at += bytes.length;
    } else {
      this.keep(this.piece.subarray(0, this.at));
      this.keep(bytes);
      this.piece = this.piece.subarray(this.at);
      this.at = 0;
    }
  }

  string(text: string): void {
    if (text.length < SHORT_STRING && this.ascii(text)) return;
    checkObjectSize('the object', this.total + text.length);
    if (!text.isWellFormed()) {
      this.count(Tag.UTF16);
      this.count(text.length);
      for (let i = 0; i < text.length; i++) this.count(text.charCodeAt(i));
    } else if (text.length > LONGEST_PIECE) {
      this.count(Tag.UTF8);
      this.bytes(encoder.encode(text));
    } else {
      this.count(Tag.UTF8);
      this.encode(text);
    }
  }

  /** The length comes first but is known last, so it is padded to four bytes. */
  private encode(text: string): void {
    const piece = this.reserve(4 + 3 * text.length);
    const { written } = encoder.encodeInto(text, piece.subarray(this.at + 4));
    for (let shift = 0; shift < 21; shift += 7) piece[this.at++] = (written >>> shift) | 0x80;
    piece[this.at++] = written >>> 21;
    this.at += written;
  }

  private ascii(text: string): boolean {
    const piece = this.reserve(2 + text.length);
    let { at } = this;
    piece[at++] = Tag.ASCII;
    piece[at++] = text.length;
    for (let i = 0; i < text.length; i++) {
      const code = text.charCodeAt(i);
      if (code > 0x7f) return false;
      piece[at++] = code;
    }
    this.at = at;
    return true;
  }

  /** Joins all that was written into one array. `allocate` gives its memory, unless it is very short. */
  finish(allocate = (bytes: number): Uint8Array => new Uint8Array(bytes)): Uint8Array {
    if (this.pieces.length === 0) return this.piece.slice(0, this.at);
    this.keep(this.piece.subarray(0, this.at));
    const whole = allocate(this.total);
    let at = 0;
    for (const piece of this.pieces) {
      platform.copy(whole.subarray(at, at + piece.length), piece);
      at += piece.length;
    }
    return whole;
  }
}
