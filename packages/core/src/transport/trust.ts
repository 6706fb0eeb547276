/** UCX and NCCL neither authenticate nor encrypt, so `auto` leaves them out unless the user has consented. */
import { platform } from '#platform';
import type { Group } from '../backend/group.js';

export const UNTRUSTED = 'it neither authenticates nor encrypts, and the network is not declared trusted';

let hasWarned = false;

/** Warns once, on rank 0, that a faster library is installed but not used. */
export function warnOfUntrusted({ rank }: Group, unused: string): void {
  if (rank !== 0 || hasWarned) return;
  hasWarned = true;
  platform.warn(
    `${unused} is not used between these ranks, as it neither authenticates nor encrypts. ` +
      'If nobody else can read or write their network, say so by TUTTI_NETWORK=trusted or `tutti run --network trusted`.',
  );
}
