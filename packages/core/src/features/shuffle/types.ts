/** The columns that `shuffle` takes and gives. */
import type { DTypeOf, NewArray } from '../../data/data-types.js';
import type { TypedArray } from '../../data/dtypes.js';

/** The columns that `shuffle` takes: an object whose every field is a typed array, or an Array of strings and nulls. */
export type Columns<C> = { readonly [Name in keyof C]: TypedArray | readonly (string | null)[] } & {
  readonly [Symbol.iterator]?: never;
};

/** The new column that `shuffle` gives for a column of type `T`. */
export type ShuffledColumn<T> = T extends readonly (infer Element)[] ? Element[] : NewArray<T, DTypeOf<T>>;

/** What `shuffle` resolves to: new columns with the same names and kinds as those in `C`. */
export type Shuffled<C> = { -readonly [Name in keyof C]: ShuffledColumn<C[Name]> };
