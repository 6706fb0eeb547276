/**
 * What a call may send. A dense allReduce of d bytes on p ranks sends at least 2d(p - 1)/p from each,
 * so the routes are held to that, whichever algorithm the dense call would have used.
 */
import type { CallOptions } from '@tutti/core';

/** Whether each rank may send `bytes` to every other. */
export function fitsGathered(bytes: number, ranks: number, denseBytes: number): boolean {
  return bytes * ranks <= 2 * denseBytes;
}

/** Below this, the headers of another round outweigh what it saves. */
const TINY_BYTES = 256;

type Forced = Pick<CallOptions, 'algorithm'>;

/** For allReduces of `bytes` in all. Left to choose, a short one saves a round by sending everything to every rank. */
export function leanAllReduce(bytes: number, ranks: number, denseBytes: number): Forced {
  const free = ranks <= 2 || (bytes <= TINY_BYTES && fitsGathered(bytes, ranks, denseBytes));
  return free ? {} : { algorithm: 'rs-ag' };
}

/** A short allToAll would do the same, or pass its blocks through other ranks. */
export const LEAN_ALL_TO_ALL: Forced = { algorithm: 'direct' };
