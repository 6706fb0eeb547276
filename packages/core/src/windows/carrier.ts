/** How an access reaches a part of a window that is not in memory shared with this thread. */
import type { Bits, Update } from './cells.js';
import type { Combining } from './kernels.js';

/** An update that nobody waits for. A float's `add` and `prod` cannot be merged exactly, so equal ones are counted. */
export interface Post {
  readonly update: Update;
  readonly index: number;
  operand: Bits;
  times: number;
}

export const MAX_PIECE_BYTES = 256 * 1024;
export const MAX_TIMES = 1024;

/** Each method calls back once the target has done the access. A failure fails the communicator, with no callback. */
export interface Carrier {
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
