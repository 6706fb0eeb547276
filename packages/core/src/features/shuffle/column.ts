/**
 * The interface of a `shuffle`'s column, and its implementation for numbers. A column's rows for one rank in one batch
 * are a slice.
 */
import { platform } from '#platform';
import { startOf } from '../../api/room.js';
import { checkUnchanged, classFor, newArray } from '../../data/arrays.js';
import { bytesAt } from '../../data/bytes.js';
import type { ElementType, TypedArray } from '../../data/dtypes.js';

/** Below this size, skipping the zeroing of a new result saves no time. */
const UNZEROED_BYTES = 2 ** 16;

export interface Column {
  readonly name: string;
  /** Its dtype and any width, or 'string'. */
  readonly kind: string;
  /** The bytes that a row takes in a slice, apart from a string's characters. */
  readonly rowBytes: number;
  readonly rows: number;
  readonly values: ArrayLike<unknown>;
  /** Makes the result, which `unpack` fills from its row `at`. */
  allocateResult(length: number): unknown;
  /** Reads a slice of `count` rows, and returns its length in bytes. */
  unpack(block: Uint8Array, offset: number, count: number, at: number): number;
}

/** A slice's length is a multiple of 8, so that every slice is aligned. */
export const padded = (bytes: number): number => Math.ceil(bytes / 8) * 8;

export class NumberColumn implements Column {
  readonly kind: string;
  readonly rowBytes: number;
  readonly rows: number;
  /** The user's memory for the result. */
  room: TypedArray | undefined = undefined;
  private readonly length: number;
  private result!: TypedArray;

  /** `width` is present for a column that was given as `{ data, width }`. */
  constructor(
    readonly name: string,
    readonly values: TypedArray,
    readonly type: ElementType,
    private readonly width?: number,
  ) {
    this.kind = width === undefined ? type.name : `${type.name} x ${width}`;
    this.rowBytes = type.bytes * (width ?? 1);
    this.rows = values.length / (width ?? 1);
    this.length = values.length;
  }

  allocateResult(rows: number): unknown {
    const { width } = this;
    const length = rows * (width ?? 1);
    this.result = startOf(this.room, length) ?? this.newResult(length);
    return width === undefined ? this.result : { data: this.result, width };
  }

  /** It needs no zeroing, as the user sees it only once every row has been written. */
  private newResult(length: number): TypedArray {
    const { type, values } = this;
    const buffer = length * type.bytes < UNZEROED_BYTES ? undefined : platform.unzeroed?.(length * type.bytes);
    return buffer ? new (classFor(type, values))(buffer, 0, length) : newArray('shuffle', type, length, values);
  }

  /** The bytes of some of the user's rows. */
  read(start: number, count: number): Uint8Array {
    checkUnchanged(this.values, this.length);
    return bytesAt(this.values, start * this.rowBytes, count * this.rowBytes);
  }

  /** The bytes of some rows of the result. */
  resultBytes(at: number, count: number): Uint8Array {
    return bytesAt(this.result, at * this.rowBytes, count * this.rowBytes);
  }

  unpack(block: Uint8Array, offset: number, count: number, at: number): number {
    const target = this.resultBytes(at, count);
    platform.copy(target, bytesAt(block, offset, target.length));
    return padded(target.length);
  }
}
