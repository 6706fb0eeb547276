/**
 * Keeps a compressed call from sending more than a dense one. A dense allReduce of d bytes on p ranks sends at least
 * 2d(p - 1)/p from each, whatever its algorithm, so that is the limit.
 */
import type { CallOptions } from '@tutti/core';

/** Whether sending `bytes` from each rank to every other stays within the limit. */
export function fitsGathered(bytes: number, ranks: number, denseBytes: number): boolean {
  return bytes * ranks <= 2 * denseBytes;
}

/** Below this, the headers of another round outweigh what it saves. */
const TINY_BYTES = 256;

type Forced = Pick<CallOptions, 'algorithm'>;

/**
 * Chooses an algorithm that stays within the limit, for allReduces of `bytes` in all. Core's own choice for short data
 * saves a round by sending everything to every rank, which may exceed the limit.
 */
export function leanAllReduce(bytes: number, ranks: number, denseBytes: number): Forced {
  const free = ranks <= 2 || (bytes <= TINY_BYTES && fitsGathered(bytes, ranks, denseBytes));
  return free ? {} : { algorithm: 'rs-ag' };
}

/**
 * Core's own choice for a short allToAll would also send everything to everyone, or pass blocks through other ranks.
 */
export const LEAN_ALL_TO_ALL: Forced = { algorithm: 'direct' };
