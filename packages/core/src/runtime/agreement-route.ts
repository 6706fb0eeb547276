/** The route that statements take from each rank to all the others, in an agreement round over notes. */
import type { Hosts } from '../schedules/hosts.js';
import { SMALL_WORLD } from '../schedules/selection.js';

/**
 * One note of a round. It carries the statements of `count` ranks from `first` on, wrapping past the last rank, and is
 * sent once this rank has all of them.
 */
export interface Hop {
  readonly to: number;
  readonly first: number;
  readonly count: number;
}

/** The most statements in one note. It keeps a note under its limit, however long the statements' details are. */
const MOST_IN_A_NOTE = 2048;

/**
 * The hops of an allgather among `parties`, which are ranks or hosts. Each party speaks for a run of ranks that starts
 * at `rankOf(party)`. A few parties send to each other directly, and many double what they hold at each step (Bruck).
 */
function hopsAmong(party: number, parties: number, size: number, rankOf: (party: number) => number): Hop[] {
  const at = (offset: number): number => rankOf((party + offset + parties) % parties);
  const hop = (to: number, held: number): Hop => ({
    to: at(to),
    first: at(0),
    count: (at(held) - at(0) + size) % size,
  });
  const hops: Hop[] = [];
  if (parties <= SMALL_WORLD) for (let offset = 1; offset < parties; offset++) hops.push(hop(offset, 1));
  else for (let held = 1; held < parties; held *= 2) hops.push(hop(-held, Math.min(held, parties - held)));
  return hops;
}

/** The hops that one rank sends. Across hosts, only the first rank of each host uses the network. */
export function hopsOf(rank: number, size: number, hosts: Hosts | undefined): Hop[] {
  if (hosts === undefined) return hopsAmong(rank, size, size, (party) => party);
  const host = hosts.hostOf(rank);
  const [first, ...localRanks] = hosts.ranksOn(host);
  if (rank !== first) return [{ to: first, first: rank, count: 1 }];
  const answers = localRanks.map((to) => ({ to, first: (to + 1) % size, count: size - 1 }));
  return [...hopsAmong(host, hosts.count, size, (party) => hosts.rankAt(party, 0)), ...answers].flatMap((hop) =>
    Array.from({ length: Math.ceil(hop.count / MOST_IN_A_NOTE) }, (_, i) => ({
      to: hop.to,
      first: (hop.first + i * MOST_IN_A_NOTE) % size,
      count: Math.min(MOST_IN_A_NOTE, hop.count - i * MOST_IN_A_NOTE),
    })),
  );
}
