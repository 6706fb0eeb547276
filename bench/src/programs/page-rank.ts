/** PageRank of 100,000 pages with ten links to each. Every step gathers all pages' shares, and sums the change. */
import type { Communicator } from '@tutti/core';

const PAGES = 100_000;
const LINKS = 10;
const STEPS = 400;
const DAMPING = 0.85;

/** The pages that link to each, and how many links each has. Low numbers have the most. */
function makeGraph(): { sources: Int32Array; degrees: Int32Array } {
  const sources = new Int32Array(PAGES * LINKS);
  const degrees = new Int32Array(PAGES);
  for (let link = 0, state = 1; link < sources.length; link++) {
    state = (Math.imul(state, 1664525) + 1013904223) | 0;
    sources[link] =
      link % LINKS === 0 ? (link / LINKS + 1) % PAGES : Math.floor(PAGES * ((state >>> 0) / 2 ** 32) ** 2);
    degrees[sources[link]]++;
  }
  return { sources, degrees };
}

/** Updates some pages' ranks, and the share that each gives to a link. Returns the change. */
function update(
  sources: Int32Array,
  degrees: Int32Array,
  all: Float64Array,
  ranks: Float64Array,
  shares: Float64Array,
): number {
  let change = 0;
  for (let page = 0; page < ranks.length; page++) {
    let sum = 0;
    for (let link = page * LINKS, end = link + LINKS; link < end; link++) sum += all[sources[link]];
    const value = (1 - DAMPING) / PAGES + DAMPING * sum;
    change += Math.abs(value - ranks[page]);
    ranks[page] = value;
    shares[page] = value / degrees[page];
  }
  return change;
}

export function pageRank(comm: Communicator | undefined): () => Promise<number> {
  const { rank = 0, size = 1 } = comm ?? {};
  const startOf = (of: number): number => Math.floor((PAGES * of) / size);
  const counts = Array.from({ length: size }, (_, of) => startOf(of + 1) - startOf(of));
  const graph = makeGraph();
  const sources = graph.sources.subarray(startOf(rank) * LINKS, startOf(rank + 1) * LINKS);
  const degrees = graph.degrees.subarray(startOf(rank), startOf(rank + 1));
  const make = (length: number): Float64Array => comm?.alloc('f64', length) ?? new Float64Array(length);
  const ranks = make(counts[rank]);
  let all = make(PAGES);
  let shares = make(counts[rank]);
  for (let page = 0; page < PAGES; page++) all[page] = 1 / PAGES / graph.degrees[page];
  return async () => {
    let total = 0;
    for (let step = 0; step < STEPS; step++) {
      const change = update(sources, degrees, all, ranks, shares);
      if (comm === undefined) [all, shares] = [shares, all];
      else await comm.allGather(shares, { out: all, counts });
      total += comm === undefined ? change : await comm.allReduce(change);
    }
    return total;
  };
}
