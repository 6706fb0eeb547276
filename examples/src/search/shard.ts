/** One shard of a search index. Each rank holds every `size`-th document, as a vector. */
import { customOp, type Communicator } from '@tutti/core';
import { DIMENSIONS, documentAt, embed } from './corpus.js';

export interface Hit {
  readonly text: string;
  readonly score: number;
}

let ids: number[];
let vectors: Float32Array;

/** The set-up. It runs again on every rank after one has been replaced. */
export default function (comm: Communicator, documents: number): void {
  ids = Array.from({ length: Math.ceil((documents - comm.rank) / comm.size) }, (_, i) => comm.rank + i * comm.size);
  vectors = new Float32Array(ids.length * DIMENSIONS);
  ids.forEach((id, i) => vectors.set(embed(documentAt(id)), i * DIMENSIONS));
}

/** Puts a hit in its place among the best, which are pairs of a score and an id. Of equal scores, the lower id wins. */
function insert(best: Float64Array, score: number, id: number): void {
  let at = best.length;
  while (at > 0 && (score > best[at - 2] || (score === best[at - 2] && id < best[at - 1]))) at -= 2;
  if (at === best.length) return;
  best.copyWithin(at + 2, at);
  best.set([score, id], at);
}

function scoreOf(query: Float32Array, index: number): number {
  let score = 0;
  for (let d = 0; d < DIMENSIONS; d++) score += query[d] * vectors[index * DIMENSIONS + d];
  return score;
}

/** Streams this shard's documents that score at least `least`. It is paused while its reader is behind. */
export function* scan(_: Communicator, query: Float32Array, least: number): Generator<Hit> {
  for (let i = 0; i < ids.length; i++) {
    const score = scoreOf(query, i);
    if (score >= least) yield { text: documentAt(ids[i]), score };
  }
}

/** The best `k` documents of all the shards, on rank 0. */
export async function search(comm: Communicator, query: Float32Array, k: number): Promise<Hit[] | undefined> {
  const best = new Float64Array(2 * k).fill(-Infinity);
  for (let i = 0; i < ids.length; i++) insert(best, scoreOf(query, i), ids[i]);
  const merge = (left: Float64Array, right: Float64Array): void => {
    for (let i = 0; i < right.length; i += 2) insert(left, right[i], right[i + 1]);
  };
  const top = await comm.reduce(best, { root: 0, op: customOp(merge, { name: 'top k', width: 2 * k }) });
  return top && Array.from({ length: k }, (_, i) => ({ text: documentAt(top[2 * i + 1]), score: top[2 * i] }));
}
