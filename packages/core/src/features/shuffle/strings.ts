/**
 * A column of strings. A slice's strings are joined, so that the runtime encodes and decodes them in one call.
 *
 * | bytes | hold |
 * | 4, 4 | the length of the text in bytes, and its encoding |
 * | 4 a row, padded | each string's length in UTF-16 code units, or -1 for null |
 * | the rest, padded | the text: UTF-8, or UTF-16 if it has a lone surrogate, which UTF-8 cannot hold |
 */
import { platform } from '#platform';
import { bytesAt } from '../../data/bytes.js';
import { invalid } from '../../errors.js';
import { padded, type Column } from './column.js';

/** Some rows of a batch. `picks` counts from `start`, and ascends. */
export interface Rows {
  readonly start: number;
  readonly picks: Int32Array;
}

/** Some rows of one column as they travel. */
export interface Slice {
  readonly bytes: number;
  write(block: Uint8Array, offset: number): void;
}

const UTF8 = 0;
const UTF16 = 1;
const HEAD_WORDS = 2;
const NULL = -1;
/** How many code units `String.fromCharCode` is given at once, as a call's arguments are limited. */
const UNITS_AT_ONCE = 4096;
const encoder = new TextEncoder();
const decoder = new TextDecoder('utf-8', { ignoreBOM: true });

function toUtf16(text: string): Uint8Array {
  const units = new Uint16Array(text.length);
  for (let i = 0; i < units.length; i++) units[i] = text.charCodeAt(i);
  return new Uint8Array(units.buffer);
}

function fromUtf16(bytes: Uint8Array): string {
  const units = new Uint16Array(bytes.buffer);
  const parts: string[] = [];
  for (let at = 0; at < units.length; at += UNITS_AT_ONCE)
    parts.push(Reflect.apply(String.fromCharCode, undefined, units.subarray(at, at + UNITS_AT_ONCE)) as string);
  return parts.join('');
}

/** The call has checked every element, but nothing keeps the program from changing an Array after it. */
function recheck(value: unknown): string | null {
  if (typeof value === 'string' || value === null) return value;
  throw invalid('a column was changed while it was pending.');
}

export class StringColumn implements Column {
  readonly kind = 'string';
  readonly rowBytes = 4;
  private result!: (string | null)[];

  constructor(
    readonly name: string,
    readonly values: readonly unknown[],
  ) {}

  get rows(): number {
    return this.values.length;
  }

  allocateResult(length: number): (string | null)[] {
    this.result = new Array<string | null>(length);
    return this.result;
  }

  pack({ start, picks }: Rows): Slice {
    const { values } = this;
    const head = new Int32Array(HEAD_WORDS + picks.length);
    const strings = new Array<string>(picks.length);
    for (let i = 0; i < picks.length; i++) {
      const value = recheck(values[start + picks[i]]);
      strings[i] = value ?? '';
      head[HEAD_WORDS + i] = value === null ? NULL : value.length;
    }
    const joined = strings.join('');
    const encoding = joined.isWellFormed() ? UTF8 : UTF16;
    const text = encoding === UTF8 ? encoder.encode(joined) : toUtf16(joined);
    head.set([text.length, encoding]);
    return {
      bytes: padded(head.byteLength) + padded(text.length),
      write(block, offset): void {
        platform.copy(bytesAt(block, offset, head.byteLength), new Uint8Array(head.buffer));
        platform.copy(bytesAt(block, offset + padded(head.byteLength), text.length), text);
      },
    };
  }

  /** Copies rows that stay on this rank. */
  keep({ start, picks }: Rows, at: number): void {
    const { values, result } = this;
    for (let i = 0; i < picks.length; i++) result[at + i] = recheck(values[start + picks[i]]);
  }

  unpack(block: Uint8Array, offset: number, count: number, at: number): number {
    const { result } = this;
    const head = new Int32Array(block.buffer, block.byteOffset + offset, HEAD_WORDS + count);
    // The text is copied, because browsers refuse to decode shared memory.
    const text = new Uint8Array(head[0]);
    platform.copy(text, bytesAt(block, offset + padded(head.byteLength), text.length));
    const joined = head[1] === UTF8 ? decoder.decode(text) : fromUtf16(text);
    for (let i = 0, end = 0; i < count; i++) {
      const length = head[HEAD_WORDS + i];
      result[at + i] = length === NULL ? null : joined.substring(end, end + length);
      if (length !== NULL) end += length;
    }
    return padded(head.byteLength) + padded(text.length);
  }
}
