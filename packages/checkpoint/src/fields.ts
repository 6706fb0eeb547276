/** `sharded` and `perRank`, which mark the fields of a state that differ by rank. */
import type { TypedArray } from '@tutti/core';
import { invalid, show } from '@tutti/core/checkpointing';

/** What `sharded` returns. */
export interface Sharded<T extends TypedArray = TypedArray> {
  /** Says which kind of field this is. */
  readonly kind: 'sharded';
  /** This rank's part. */
  readonly value: T;
}

/** What `perRank` returns. */
export interface PerRank<T = unknown> {
  /** Says which kind of field this is. */
  readonly kind: 'perRank';
  /** This rank's value. */
  readonly value: T;
}

export class Marked<Kind extends 'sharded' | 'perRank' = 'sharded' | 'perRank', T = unknown> {
  constructor(
    readonly kind: Kind,
    readonly value: T,
  ) {
    // A clone would be a plain object, and `elastic` would then give every rank the value of one.
    Object.defineProperty(this, 'clone', {
      enumerable: true,
      get(): never {
        throw new Error(`${kind}() marks a field for saveCheckpoint and loadCheckpoint, and works nowhere else.`);
      },
    });
  }
}

export const isTypedArray = (value: unknown): value is TypedArray => ArrayBuffer.isView(value) && 'length' in value;

/** Marks an array as this rank's part of a longer one, which is the parts of all ranks end to end. */
export function sharded<T extends TypedArray>(array: T): Sharded<T> {
  if (!isTypedArray(array)) throw invalid(`sharded: \`array\` must be a typed array, but is ${show(array)}.`);
  return new Marked('sharded', array);
}

/** Marks a value as this rank's own. It loads only on as many ranks as saved it. */
export function perRank<T>(value: T): PerRank<T> {
  return new Marked('perRank', value);
}
