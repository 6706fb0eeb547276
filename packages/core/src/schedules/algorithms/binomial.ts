/**
 * A binomial tree about the root: the ranks that hold the data double each round.
 * Cost: ceil(log2 p) rounds. Broadcast and reduce move n bytes in each; gather and scatter n(p-1)/p in all.
 * Its reductions are not in rank order.
 */
import { PARTIAL, within, type Algorithm, type Builder, type Operand, type Shape, type Span } from '../schedule.js';

/** A rank's place in the tree. Its subtree is itself and the next `reach - 1` ranks, counting round from the root. */
interface Node {
  readonly parent: number | undefined;
  readonly reach: number;
  /** Nearest first. A child `distance` ranks on heads a subtree of at most that many. */
  readonly children: readonly { rank: number; distance: number; reach: number }[];
}

function nodeOf(rank: number, size: number, root: number): Node {
  const place = (rank - root + size) % size;
  const lowestBit = place & -place;
  const reach = place === 0 ? size : Math.min(lowestBit, size - place);
  const children = [];
  for (let distance = 1; distance < reach; distance *= 2) {
    children.push({ rank: (rank + distance) % size, distance, reach: Math.min(distance, reach - distance) });
  }
  return { parent: place === 0 ? undefined : (rank - lowestBit + size) % size, reach, children };
}

function descend({ parent, children }: Node, steps: Builder, data: Span): void {
  if (parent !== undefined) steps.recv(parent, data);
  steps.wait();
  for (const child of children.toReversed()) steps.send(child.rank, data);
}

function ascend({ parent, children }: Node, { rank, input, output }: Shape, steps: Builder): void {
  const data = input(rank);
  const sources: Operand[] = [[data, rank]];
  for (const child of children) {
    sources.push([steps.recv(child.rank, steps.reserve(data.count)), child.reach === 1 ? child.rank : PARTIAL]);
  }
  steps.wait();
  if (parent === undefined) return steps.fold('final', sources, output(rank));
  const [partial] = sources.at(-1)!;
  if (children.length > 0) steps.fold('partial', sources, partial);
  steps.send(parent, partial);
  steps.wait();
}

/** Scratch for the blocks of a rank's subtree, and a way to name a run of them. */
function subtree({ rank, size, countOf }: Shape, node: Node, steps: Builder): (first: number, blocks: number) => Span {
  const starts = [0];
  for (let j = 0; j < node.reach; j++) starts.push(starts[j] + countOf((rank + j) % size));
  const all = steps.reserve(starts[node.reach]);
  return (first, blocks) => within(all, starts[first], starts[first + blocks] - starts[first]);
}

export const binomial: Algorithm = {
  name: 'binomial',
  order: 'any',
  holds: (collective) => (collective === 'gather' || collective === 'scatter' ? 'blocks' : 'one'),
  builds: {
    broadcast({ rank, size, root, input, output }, steps) {
      descend(nodeOf(rank, size, root), steps, rank === root ? input(root) : output(root));
    },

    reduce: (shape, steps) => ascend(nodeOf(shape.rank, shape.size, shape.root), shape, steps),

    allReduce(shape, steps) {
      const node = nodeOf(shape.rank, shape.size, 0);
      ascend(node, shape, steps);
      descend(node, steps, shape.output(shape.rank));
    },

    gather(shape, steps) {
      const { rank, size, root, input, output } = shape;
      const node = nodeOf(rank, size, root);
      const run = subtree(shape, node, steps);
      for (const child of node.children) steps.recv(child.rank, run(child.distance, child.reach));
      steps.copy(input(rank), run(0, 1));
      steps.wait();
      if (node.parent !== undefined) steps.send(node.parent, run(0, node.reach));
      else for (let j = 0; j < size; j++) steps.copy(run(j, 1), output((rank + j) % size));
    },

    scatter(shape, steps) {
      const { rank, size, root, input, output } = shape;
      const node = nodeOf(rank, size, root);
      const run = subtree(shape, node, steps);
      if (node.parent !== undefined) steps.recv(node.parent, run(0, node.reach));
      else for (let j = 0; j < size; j++) steps.copy(input((rank + j) % size), run(j, 1));
      steps.wait();
      for (const child of node.children.toReversed()) steps.send(child.rank, run(child.distance, child.reach));
      steps.copy(run(0, 1), output(rank));
    },
  },
};
