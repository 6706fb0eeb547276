import type { Departure } from '../../backend/link.js';
import { messageOf } from '../../wording.js';
import type { ThreadStart } from './protocol.js';

/** Reports every peer as out of reach, once a rank's progress thread has failed. */
export function reportCrash(
  { rank, size }: ThreadStart['group'],
  cause: unknown,
  gone: (peer: number, departure: Departure) => void,
): void {
  const why = `cannot be reached, as the progress thread of world rank ${rank} has failed (${messageOf(cause)})`;
  for (let peer = 0; peer < size; peer++) if (peer !== rank) gone(peer, { how: 'silent', why });
}
