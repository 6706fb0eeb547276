/** The columns that `shuffle` takes and gives. */
import type { DTypeOf, Fresh } from '../../data/data-types.js';
import type { TypedArray } from '../../data/dtypes.js';

/** An object whose every field is a typed array, or an Array of strings and nulls. */
export type Columns<C> = { readonly [Name in keyof C]: TypedArray | readonly (string | null)[] } & {
  readonly [Symbol.iterator]?: never;
};

type NewColumn<T> = T extends readonly (infer Element)[] ? Element[] : Fresh<T, DTypeOf<T>>;

/** New columns of the same names and kinds. */
export type Shuffled<C> = { -readonly [Name in keyof C]: NewColumn<C[Name]> };
