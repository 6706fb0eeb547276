/** The ways to a part of a window that this thread cannot simply touch. */
import type { Bits, Update } from './cells.js';

/** An update that nobody waits for. A float's `add` and `prod` cannot be merged exactly, so equal ones are counted. */
export interface Post {
  readonly update: Update;
  readonly index: number;
  operand: Bits;
  times: number;
}

export const MAX_PIECE_BYTES = 256 * 1024;
export const MAX_TIMES = 1024;

/** Each calls back once the target has done it. A failure goes to the communicator, and nothing is called back. */
export interface Carrier {
  /** How many posts to give it at once. */
  readonly batch: number;
  put(offset: number, bytes: Uint8Array, done: () => void): void;
  get(offset: number, into: Uint8Array, done: () => void): void;
  update(update: Update, index: number, operand: Bits, expected: Bits, done: (previous: Bits) => void): void;
  post(posts: readonly Post[], done: () => void): void;
}
