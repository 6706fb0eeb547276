/** The columns that `shuffle` takes and gives. */
import type { DTypeOf, NewArray } from '../../data/data-types.js';
import type { TypedArray } from '../../data/dtypes.js';

/** The columns that `shuffle` takes: an object whose every field is a typed array, or an Array of strings and nulls. */
export type Columns<C> = { readonly [Name in keyof C]: TypedArray | readonly (string | null)[] } & {
  readonly [Symbol.iterator]?: never;
};

/** What `shuffle` resolves to: new columns with the same names and kinds as those in `C`. */
export type Shuffled<C> = {
  -readonly [Name in keyof C]: C[Name] extends readonly (infer Element)[]
    ? Element[]
    : NewArray<C[Name], DTypeOf<C[Name]>>;
};
