/** The columns that `shuffle` takes and gives. */
import type { DTypeOf, NewArray } from '../../data/data-types.js';
import type { TypedArray } from '../../data/dtypes.js';

/** A column with several numbers in each row, such as a point's coordinates. */
export interface WideColumn<T extends TypedArray = TypedArray> {
  /** The rows, one after another. */
  readonly data: T;
  /** How many elements each row has. */
  readonly width: number;
}

/** The columns that `shuffle` takes: an object whose every field is a typed array, a wide column, or an Array of strings and nulls. */
export type Columns<C> = { readonly [Name in keyof C]: TypedArray | WideColumn | readonly (string | null)[] } & {
  readonly [Symbol.iterator]?: never;
};

/** The column that `shuffle` gives for a column of type `T`. */
export type ShuffledColumn<T> = T extends readonly (infer Element)[]
  ? Element[]
  : T extends WideColumn<infer Data>
    ? WideColumn<NewArray<Data, DTypeOf<Data>>>
    : NewArray<T, DTypeOf<T>>;

/**
 * Room for the result of a `shuffle`, by column. A result is the filled start of its room, or a new array if that has too
 * little. A column of strings is always new.
 */
export type ShuffleRoom<C> = {
  readonly [Name in keyof C]?: C[Name] extends WideColumn<infer Data>
    ? ShuffledColumn<C[Name]> | ShuffledColumn<Data>
    : ShuffledColumn<C[Name]>;
};

/** What `shuffle` resolves to: new columns with the same names and kinds as those in `C`. */
export type Shuffled<C> = { -readonly [Name in keyof C]: ShuffledColumn<C[Name]> };
