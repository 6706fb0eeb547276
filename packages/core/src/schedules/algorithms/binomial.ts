/**
 * A binomial tree about the root: the ranks that hold the data double each round.
 * Cost: ceil(log2 p) rounds. Broadcast and reduce move n bytes in each; gather and scatter n(p-1)/p in all.
 * Its reductions are not in rank order.
 */
import { PARTIAL, within, type Algorithm, type Builder, type Operand, type Shape, type Span } from '../schedule.js';

/**
 * A rank's node in the tree. Its subtree is itself and the next `subtreeSize - 1` ranks, wrapping round at the last.
 */
interface Node {
  readonly parent: number | undefined;
  readonly subtreeSize: number;
  /** The children, nearest first. A child that is `distance` ranks away has a subtree of at most that many ranks. */
  readonly children: readonly { rank: number; distance: number; subtreeSize: number }[];
}

function nodeOf(rank: number, size: number, root: number): Node {
  const distanceFromRoot = (rank - root + size) % size;
  const lowestBit = distanceFromRoot & -distanceFromRoot;
  const subtreeSize = distanceFromRoot === 0 ? size : Math.min(lowestBit, size - distanceFromRoot);
  const children = [];
  for (let distance = 1; distance < subtreeSize; distance *= 2) {
    children.push({
      rank: (rank + distance) % size,
      distance,
      subtreeSize: Math.min(distance, subtreeSize - distance),
    });
  }
  return { parent: distanceFromRoot === 0 ? undefined : (rank - lowestBit + size) % size, subtreeSize, children };
}

function broadcastDown({ parent, children }: Node, steps: Builder, data: Span): void {
  if (parent !== undefined) steps.recv(parent, data);
  steps.wait();
  for (const child of children.toReversed()) steps.send(child.rank, data);
}

function reduceUp({ parent, children }: Node, { rank, input, output }: Shape, steps: Builder): void {
  const data = input(rank);
  const sources: Operand[] = [[data, rank]];
  for (const child of children) {
    sources.push([steps.recv(child.rank, steps.reserve(data.count)), child.subtreeSize === 1 ? child.rank : PARTIAL]);
  }
  steps.wait();
  if (parent === undefined) return steps.fold('final', sources, output(rank));
  const [partial] = sources.at(-1)!;
  if (children.length > 0) steps.fold('partial', sources, partial);
  steps.send(parent, partial);
  steps.wait();
}

/**
 * Reserves scratch for the blocks of a rank's subtree. Returns a function that gives the span of a run of those blocks.
 */
function subtree({ rank, size, countOf }: Shape, node: Node, steps: Builder): (first: number, blocks: number) => Span {
  const starts = [0];
  for (let j = 0; j < node.subtreeSize; j++) starts.push(starts[j] + countOf((rank + j) % size));
  const all = steps.reserve(starts[node.subtreeSize]);
  return (first, blocks) => within(all, starts[first], starts[first + blocks] - starts[first]);
}

export const binomial: Algorithm = {
  name: 'binomial',
  order: 'any',
  holds: (collective) => (collective === 'gather' || collective === 'scatter' ? 'blocks' : 'one'),
  builds: {
    broadcast({ rank, size, root, input, output }, steps) {
      broadcastDown(nodeOf(rank, size, root), steps, rank === root ? input(root) : output(root));
    },

    reduce: (shape, steps) => reduceUp(nodeOf(shape.rank, shape.size, shape.root), shape, steps),

    allReduce(shape, steps) {
      const node = nodeOf(shape.rank, shape.size, 0);
      reduceUp(node, shape, steps);
      broadcastDown(node, steps, shape.output(shape.rank));
    },

    gather(shape, steps) {
      const { rank, size, root, input, output } = shape;
      const node = nodeOf(rank, size, root);
      const run = subtree(shape, node, steps);
      for (const child of node.children) steps.recv(child.rank, run(child.distance, child.subtreeSize));
      steps.copy(input(rank), run(0, 1));
      steps.wait();
      if (node.parent !== undefined) steps.send(node.parent, run(0, node.subtreeSize));
      else for (let j = 0; j < size; j++) steps.copy(run(j, 1), output((rank + j) % size));
    },

    scatter(shape, steps) {
      const { rank, size, root, input, output } = shape;
      const node = nodeOf(rank, size, root);
      const run = subtree(shape, node, steps);
      if (node.parent !== undefined) steps.recv(node.parent, run(0, node.subtreeSize));
      else for (let j = 0; j < size; j++) steps.copy(input((rank + j) % size), run(j, 1));
      steps.wait();
      for (const child of node.children.toReversed()) steps.send(child.rank, run(child.distance, child.subtreeSize));
      steps.copy(run(0, 1), output(rank));
    },
  },
};
