/** The shapes of the reference's data. Only types come from core. */

/** What a typed array stores. A narrow float is its bits. */
export type Value = number | bigint;

/** A typed array of any class, for loops that treat all alike. */
export interface Elements {
  [index: number]: Value;
  readonly length: number;
}
