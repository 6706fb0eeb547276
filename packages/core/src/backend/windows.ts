/** One-sided access by a backend's own means. Without it, core has each target serve messages. */
import type { Done, Route } from './link.js';

/** Makes windows that peers reach without messages. */
export interface WindowMaker {
  /**
   * Allocates this rank's zeroed part of a window. Throws `ERR_OUT_OF_MEMORY`. If it gives nothing on any member,
   * the window goes by messages on all.
   */
  expose(route: Route, bytes: number): Exposure | undefined;
}

/** This rank's part of one window, and its way to the others. */
export interface Exposure {
  /** Aligned for any element. */
  readonly local: Uint8Array;
  /** What the other ranks need to reach it. */
  readonly key: Uint8Array;
  /** Takes every rank's key and length, and gives each part: as shared memory, or else remotely, this rank's too. */
  open(keys: readonly Uint8Array[], lengths: readonly number[]): (Uint8Array | RemoteMemory)[];
  /** Drops what is under way without calling it back. Afterwards no `get` writes. */
  cancel(): void;
  /** Unless `quiet`, a peer may still reach this rank's part, which must then stay valid. */
  close(quiet: boolean): void;
}

/** The atomics that networks have. */
export type RemoteOp = 'add' | 'and' | 'or' | 'xor' | 'swap' | 'compareExchange';

/** Offsets are in bytes, and have been checked. Each calls back once the target's memory has been read or changed. */
export interface RemoteMemory {
  /** Without `and`, `or` and `xor`, core loops on compare-and-swap for those too. */
  readonly hasBitwise: boolean;
  put(offset: number, bytes: Uint8Array, done: Done): void;
  get(offset: number, into: Uint8Array, done: Done): void;
  /** `cell` is 4 or 8 bytes: the operand going in, and the previous value once done. */
  atomic(op: RemoteOp, offset: number, cell: Uint8Array, expected: Uint8Array | undefined, done: Done): void;
}
