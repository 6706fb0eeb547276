/** The layout of each collective's data. */
import type { Collective } from '../../backend/engine.js';

type Traits = Partial<Omit<Collective, 'name' | 'id'>>;

const TRAITS: Record<Collective['name'], Traits> = {
  allReduce: { reduces: true },
  reduce: { reduces: true, onlyRootReceives: true },
  broadcast: { from: 'root' },
  allGather: { joinsOutput: true },
  gather: { joinsOutput: true, onlyRootReceives: true },
  scatter: { from: 'root', splitsInput: true },
  reduceScatter: { reduces: true, splitsInput: true },
  allToAll: { splitsInput: true, joinsOutput: true },
  scan: { reduces: true, from: 'upTo' },
  exclusiveScan: { reduces: true, from: 'below' },
  barrier: { from: 'none' },
  compose: { from: 'none' },
};

export const COLLECTIVE_NAMES = Object.keys(TRAITS) as Collective['name'][];

export const COLLECTIVES = Object.fromEntries(
  COLLECTIVE_NAMES.map((name, id): [string, Collective] => {
    const plain = {
      reduces: false,
      from: 'all',
      onlyRootReceives: false,
      splitsInput: false,
      joinsOutput: false,
    } as const;
    return [name, { name, id, ...plain, ...TRAITS[name] }];
  }),
) as Record<Collective['name'], Collective>;

export function hasRoot(collective: Collective): boolean {
  return collective.from === 'root' || collective.onlyRootReceives;
}

/** The first rank whose input goes into `rank`'s output, and the one after the last. */
export function sourcesOf(collective: Collective, rank: number, size: number, root: number): [number, number] {
  if (collective.from === 'none' || (collective.onlyRootReceives && rank !== root)) return [0, 0];
  if (collective.from === 'root') return rank === root && !collective.splitsInput ? [0, 0] : [root, root + 1];
  if (collective.from === 'all') return [0, size];
  return [0, collective.from === 'upTo' ? rank + 1 : rank];
}

/** How many peers' outputs `rank`'s input goes into. */
export function readersOf({ from, onlyRootReceives }: Collective, rank: number, size: number, root: number): number {
  if (onlyRootReceives) return rank === root ? 0 : 1;
  if (from === 'root') return rank === root ? size - 1 : 0;
  return from === 'all' ? size - 1 : size - 1 - rank;
}
