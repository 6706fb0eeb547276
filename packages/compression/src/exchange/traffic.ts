/**
 * What a call may send. A dense allReduce of d bytes on p ranks sends at least 2d(p - 1)/p from each,
 * so the routes are held to that, whichever algorithm the dense call would have used.
 */
import type { CallOptions } from '@tutti/core';

/** Whether each rank may send `bytes` to every other. */
export function fitsGathered(bytes: number, ranks: number, denseBytes: number): boolean {
  return bytes * ranks <= 2 * denseBytes;
}

/** The options for allReduces of `bytes` in all. Left to choose, a short one sends all its data to every rank. */
export function leanAllReduce(bytes: number, ranks: number, denseBytes: number): Pick<CallOptions, 'algorithm'> {
  return fitsGathered(bytes, ranks, denseBytes) ? {} : { algorithm: 'rs-ag' };
}
