/** How an access reaches a part of a window that is not in memory shared with this thread. */
import type { Bits, Update } from './cells.js';
import type { Combining } from './kernels.js';

/**
 * An update that has no handle. Float `add`s and `prod`s cannot be merged exactly, so `times` counts equal ones
 * instead.
 */
export interface Post {
  readonly update: Update;
  readonly index: number;
  operand: Bits;
  times: number;
}

export const MAX_PIECE_BYTES = 256 * 1024;
export const MAX_TIMES = 1024;

/**
 * The path to one remote part. Each method calls back once the target has applied the access. On an error it fails the
 * communicator, and does not call back.
 */
export interface Channel {
  /** The most posts that one call of `post` should be given. */
  readonly batch: number;
  /** The most bytes that one call of `accumulate` should be given. */
  readonly accumulatedBytes: number;
  put(offset: number, bytes: Uint8Array, done: () => void): void;
  get(offset: number, into: Uint8Array, done: () => void): void;
  accumulate(update: Combining, offset: number, operands: Uint8Array, done: () => void): void;
  update(update: Update, index: number, operand: Bits, expected: Bits, done: (previous: Bits) => void): void;
  post(posts: readonly Post[], done: () => void): void;
}
