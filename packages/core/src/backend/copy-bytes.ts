import { platform } from '#platform';

/** Copies between views of equal length that do not overlap, in the fastest way that the runtime has. */
export const copyBytes: (target: Uint8Array, source: Uint8Array) => void = platform.copy;
