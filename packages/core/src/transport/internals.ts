/**
 * What a link that core has assembled provides beyond the contract of all links. Only this file opens `Link.internals`.
 */
import type { HeapEngines } from '../backend/internal.js';
import type { Capabilities, Link } from '../backend/link.js';
import type { CarryingMemory, Topology } from '../backend/parts.js';
import type { TransportThread } from './thread/transport-thread.js';

export interface Internals {
  /** The link that core assembled, which a user's backend may have wrapped since. */
  readonly link: Link;
  readonly memory: CarryingMemory;
  readonly hosts: Topology['hosts'];
  /** Present if the ranks of this host share a heap. */
  readonly engines: HeapEngines | undefined;
  readonly thread: TransportThread | undefined;
}

/** Returns nothing for a user's own link, or for a wrapper that has replaced the memory. */
export function internalsOf(link: Link): Internals | undefined {
  const internals = link.internals as Internals | undefined;
  return internals?.memory === link.memory ? internals : undefined;
}

/**
 * Sets aside this rank's seat in a future communicator, and returns its address, or 0 where there is no shared heap.
 */
export const reserveSeat = (link: Link): number => internalsOf(link)?.engines?.reserve() ?? 0;

/** The progress thread that runs a link's transport. It would bypass a user's wrapper, so a wrapper has none. */
export function threadOf(link: Link): TransportThread | undefined {
  const internals = internalsOf(link);
  return internals?.link === link ? internals.thread : undefined;
}

/** What a link can do, with the help of its progress thread. A collective on a device still needs its rank. */
export function capabilitiesOf(link: Link): Capabilities {
  const { blocking, backgroundProgress, passiveTarget } = link.capabilities;
  if (threadOf(link) !== undefined)
    return { blocking, backgroundProgress: link.deviceLink === undefined, passiveTarget: true };
  // Without a heap of Tutti's, the rank itself runs its collectives and serves its windows.
  const hasHeap = internalsOf(link)?.engines !== undefined;
  return { blocking, backgroundProgress: backgroundProgress && hasHeap, passiveTarget: passiveTarget && hasHeap };
}
