/**
 * A state as JSON. Its objects are listed flat and refer to each other by number, so cycles are kept and no depth overflows
 * a stack. The bytes of its typed arrays are elsewhere, in the index's `arrays`. Users store this, so a change needs a new version.
 */

export type Value =
  | null
  | boolean
  | number
  | string
  | { readonly ref: number }
  | { readonly number: string }
  | { readonly bigint: string }
  | { readonly undefined: true };

export type Entries<Key = string> = readonly (readonly [Key, Value])[];

/** A typed array or a DataView, which starts `offset` bytes after the start of `array`, in the same buffer. */
export interface ViewNode {
  readonly type: 'View';
  readonly class: string;
  readonly array: string;
  readonly offset: number;
  readonly bytes: number;
}

export type Node =
  | { readonly type: 'Object'; readonly entries: Entries }
  | { readonly type: 'Array' | 'Set'; readonly items: readonly Value[] }
  | { readonly type: 'SparseArray'; readonly length: number; readonly entries: Entries }
  | { readonly type: 'Map'; readonly entries: Entries<Value> }
  | { readonly type: 'Date' | 'Boxed'; readonly value: Value }
  | { readonly type: 'RegExp'; readonly source: string; readonly flags: string }
  | { readonly type: 'Error' | 'DOMException'; readonly name: string; readonly entries: Entries }
  | ViewNode
  | { readonly type: 'ArrayBuffer' | 'Numbers' | 'Distributed'; readonly array: string }
  | { readonly type: 'Sharded'; readonly class: string; readonly array: string }
  | { readonly type: 'PerRank'; readonly name: string; readonly index: number };

/** The memory of views that overlap or touch: its length, and the byte at which each of its arrays starts. */
export interface StoredBuffer {
  readonly bytes: number;
  readonly arrays: readonly (readonly [name: string, offset: number])[];
}

export interface Graph {
  readonly roots: readonly Value[];
  readonly objects: readonly Node[];
  readonly buffers: readonly StoredBuffer[];
}

export const refOf = (value: Value | undefined): number | undefined => (value as { ref?: number } | null)?.ref;
