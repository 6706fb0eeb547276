/** What `shuffle` asks of a column, and how a column of numbers does it. */
import { platform } from '#platform';
import { checkUnchanged, newArray } from '../data/arrays.js';
import { bytesAt } from '../data/bytes.js';
import type { ElementType, TypedArray } from '../data/dtypes.js';
import { gather } from './loops.js';

/** Some rows of a batch, which is the rows from `start` to `end`. `picks` counts from `start`, and ascends. */
export interface Rows {
  readonly start: number;
  readonly end: number;
  readonly picks: Int32Array;
}

/** Some rows of one column as they travel. `bytes` is a multiple of 8, so that every piece is aligned. */
export interface Piece {
  readonly bytes: number;
  write(block: Uint8Array, offset: number): void;
}

export interface Column {
  readonly name: string;
  /** Its dtype, or 'string'. */
  readonly kind: string;
  /** The bytes that a row takes in a piece, apart from a string's characters. */
  readonly rowBytes: number;
  readonly values: ArrayLike<unknown>;
  /** Makes the result, which the methods below fill from its row `at`. */
  open(length: number): unknown;
  pack(rows: Rows): Piece;
  /** Copies rows that stay on this rank. */
  keep(rows: Rows, at: number): void;
  /** Reads a piece of `count` rows, and returns its length in bytes. */
  unpack(block: Uint8Array, offset: number, count: number, at: number): number;
}

export const padded = (bytes: number): number => Math.ceil(bytes / 8) * 8;

export class NumberColumn implements Column {
  readonly kind: string;
  readonly rowBytes: number;
  private readonly length: number;
  private result!: TypedArray;

  constructor(
    readonly name: string,
    readonly values: TypedArray,
    private readonly type: ElementType,
  ) {
    this.kind = type.name;
    this.rowBytes = type.bytes;
    this.length = values.length;
  }

  open(length: number): TypedArray {
    return (this.result = newArray('shuffle', this.type, length, this.values));
  }

  pack(rows: Rows): Piece {
    const bytes = rows.picks.length * this.rowBytes;
    return { bytes: padded(bytes), write: (block, offset) => this.gather(bytesAt(block, offset, bytes), rows) };
  }

  keep(rows: Rows, at: number): void {
    this.gather(this.part(this.result, at, rows.picks.length), rows);
  }

  unpack(block: Uint8Array, offset: number, count: number, at: number): number {
    const target = this.part(this.result, at, count);
    platform.copy(target, bytesAt(block, offset, target.length));
    return padded(target.length);
  }

  private part(array: TypedArray, start: number, count: number): Uint8Array {
    return bytesAt(array, start * this.rowBytes, count * this.rowBytes);
  }

  private gather(target: Uint8Array, { start, end, picks }: Rows): void {
    checkUnchanged(this.values, this.length);
    const source = this.part(this.values, start, end - start);
    if (source.length === target.length) platform.copy(target, source);
    else gather(this.rowBytes, target, source, picks);
  }
}
