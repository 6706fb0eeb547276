/** The world as a backend is shown it. */
import type { Group } from '../backend/group.js';
import { neighboursOf } from '../runtime/peers.js';
import type { Bootstrap } from './bootstrap.js';
import type { Settings } from './settings.js';

type Place = Pick<Bootstrap, 'rank' | 'size' | 'localRank' | 'placement' | 'network' | 'exchange' | 'hasExited'>;

/** `automatic` says that the backend is only a guess. */
export function groupOf(place: Place, settings: Settings, automatic: boolean): Group {
  const { rank, size, localRank, placement, network } = place;
  return {
    rank,
    size,
    localRank,
    placement,
    network,
    gpu: settings.gpu ?? localRank,
    heapBytes: settings.heapBytes,
    automatic,
    needsProtection: placement === 'processes' && settings.backends === 'auto' && settings.network !== 'trusted',
    neighbours: neighboursOf(rank, size),
    exchange: (value) => place.exchange(value),
    hasExited: (other) => place.hasExited(other),
  };
}
