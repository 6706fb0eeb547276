/**
 * The connected components of a graph whose edges are spread over the ranks, by hooking and pointer jumping (Shiloach and
 * Vishkin, 1982). Each vertex points to a lower one of its component, and in the end to the lowest.
 * tutti run -n 4 examples/dist/components.js
 */
import { init } from '@tutti/core';

const VERTICES = 500_000;
const EDGES = 400_000;
const comm = await init();

/** A made-up graph, of which each rank has every `size`th edge. */
const ends = (side: number): Uint32Array =>
  new Uint32Array(Math.ceil((EDGES - comm.rank) / comm.size)).map(
    (_, i) => Math.abs(1e9 * Math.sin(2 * (i * comm.size + comm.rank) + side)) % VERTICES,
  );
const from = ends(0);
const to = ends(1);

/** Whether two arrays differ on any rank. No rank gets past it before all have come. */
const differ = async (a: Uint32Array, b: Uint32Array): Promise<boolean> =>
  (await comm.allReduce(Number(a.some((value, i) => value !== b[i])))) > 0;

const parents = await comm.array('u32', VERTICES);
const { local } = parents;
local.set(local.map((_, i) => parents.indexOf(i)));
await comm.barrier();

let rounds = 0;
for (; ; rounds++) {
  // Every vertex points to the root of its tree. Of two roots that an edge joins, the higher is hooked under the lower.
  const [left, right] = await Promise.all([parents.get(from), parents.get(to)]);
  if (!(await differ(left, right))) break;
  await Promise.all([parents.update('min', left, right), parents.update('min', right, left)]);
  for (;;) {
    await comm.barrier();
    const grandparents = await parents.get(local);
    if (!(await differ(grandparents, local))) break;
    local.set(grandparents);
  }
}

const sizes = await comm.array('u32', VERTICES);
await sizes.update('add', local, 1);
const largest = await sizes.reduce('max');
const components = await comm.allReduce(sizes.local.filter(Boolean).length);
if (comm.rank === 0) console.log(`${components} components, the largest of ${largest} vertices, in ${rounds} rounds`);
await Promise.all([parents.close(), sizes.close()]);
await comm.close();
